//! The run-time compiler. Its calls return a `hiprtcResult`, and leave the runtime's last error alone.

use std::cell::Cell;
use std::ffi::{CStr, CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use coxa_isa::Target;
use coxa_rtc::{Compiled, Header, RtcError};
use coxa_runtime::{Error, ErrorCode, Handles, Lock, Result, error, preferred_target};

use crate::caller::{Pointer, Text};
use crate::thread::current_context;
use crate::{Entry, call};

const MAX_SOURCE_BYTES: usize = 1 << 30;
/// What AMD's library reports in every release.
const VERSION: (i32, i32) = (9, 0);

/// By number. `HIPRTC_ERROR_LINKING` is 100.
const STATUS_NAMES: [&CStr; 12] = [
    c"HIPRTC_SUCCESS",
    c"HIPRTC_ERROR_OUT_OF_MEMORY",
    c"HIPRTC_ERROR_PROGRAM_CREATION_FAILURE",
    c"HIPRTC_ERROR_INVALID_INPUT",
    c"HIPRTC_ERROR_INVALID_PROGRAM",
    c"HIPRTC_ERROR_INVALID_OPTION",
    c"HIPRTC_ERROR_COMPILATION",
    c"HIPRTC_ERROR_BUILTIN_OPERATION_FAILURE",
    c"HIPRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION",
    c"HIPRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION",
    c"HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID",
    c"HIPRTC_ERROR_INTERNAL_ERROR",
];

#[derive(Clone, Copy)]
pub enum Status {
    OutOfMemory = 1,
    InvalidInput = 3,
    InvalidProgram = 4,
    InvalidOption = 5,
    Compilation = 6,
    NoNameExpressionsAfterCompilation = 8,
    NoLoweredNamesBeforeCompilation = 9,
    NameExpressionNotValid = 10,
    Internal = 11,
    Linking = 100,
}

/// What hiprtc returns, and the diagnosis with the code that `hipLink*` returns for the same cause.
pub struct Failure(pub Status, pub Error);

pub type Outcome<T = ()> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(
            if error.code() == ErrorCode::OutOfMemory { Status::OutOfMemory } else { Status::InvalidInput },
            error,
        )
    }
}

impl Failure {
    fn new(status: Status, reason: &str) -> Self {
        Self(status, error!(InvalidValue, "{reason}"))
    }

    /// `refusal` is the status for a tool that is missing or refuses its input.
    pub fn of_tool(cause: &RtcError, refusal: Status) -> Self {
        let (status, code) = match cause {
            RtcError::InvalidInput(_) => (Status::InvalidInput, ErrorCode::InvalidValue),
            RtcError::InvalidOption(_) => (Status::InvalidOption, ErrorCode::InvalidValue),
            RtcError::MissingToolchain(_) => (refusal, ErrorCode::NotSupported),
            RtcError::Rejected(_) => (refusal, ErrorCode::InvalidImage),
            RtcError::System(_) => (Status::Internal, ErrorCode::OperatingSystem),
        };
        Self(status, Error::new(code, format_args!("{}", cause.to_string().trim_end())))
    }
}

/// As `api!`, for a body that gives an [`Outcome`].
macro_rules! rtc_api {
    ($name:ident, $version:literal, |$($argument:ident: $type:ty),*| $body:expr) => {{
        extern "C" fn function<const COLUMN: u8>($($argument: $type),*) -> i32 {
            let describe = || $crate::call::describe(&[$((stringify!($argument), &$argument)),*]);
            $crate::api::rtc::with_status(stringify!($name), COLUMN, &describe, &|| $body)
        }
        let parameters = parameters!($($argument: $type),*);
        let entry = $crate::Entry::new(stringify!($name), $version, parameters, columns!(function, 0));
        $crate::Entry { returns_error: false, ..entry }
    }};
}
pub(super) use rtc_api;

pub fn with_status(
    name: &'static str,
    column: u8,
    describe: &dyn Fn() -> String,
    body: &dyn Fn() -> Outcome,
) -> i32 {
    let status = Cell::new(Status::Internal);
    let noted = || {
        coxa_host::keep_fault_signals();
        body().inspect_err(|failure| status.set(failure.0)).map_err(|failure| failure.1)
    };
    call::with_value(name, column, describe, &noted).map_or(status.get() as i32, |()| 0)
}

handle_type!(ProgramHandle);

static PROGRAMS: Handles<Arc<Lock<Program>>> =
    Handles::new("hiprtc program", ErrorCode::InvalidHandle, ErrorCode::InvalidHandle);

#[derive(Default)]
struct Program {
    input: coxa_rtc::Program,
    compiled: Option<Compiled>,
    /// With its zero byte, unless it is empty.
    log: Vec<u8>,
    /// The names that have been handed out, which must last as long as the program.
    lowered_names: Vec<CString>,
}

pub const ENTRIES: &[Entry] = &[
    value_api!(hiprtcGetErrorString, "4.2", Text, Text(0), |status: i32| Ok(status_name(status))),
    rtc_api!(hiprtcVersion, "4.2", |major: Pointer<i32>, minor: Pointer<i32>| {
        minor.check_writable()?;
        Ok(major.write(VERSION.0).and_then(|()| minor.write(VERSION.1))?)
    }),
    rtc_api!(hiprtcCreateProgram, "4.2", |program: Pointer<ProgramHandle>,
                                          source: Text,
                                          name: Text,
                                          count: i32,
                                          headers: Pointer<Text>,
                                          names: Pointer<Text>| {
        program.check_writable().map_err(invalid_program)?;
        Ok(program.write(create(source, name, read_headers(count, headers, names)?)?)?)
    }),
    rtc_api!(hiprtcDestroyProgram, "4.2", |program: Pointer<ProgramHandle>| {
        PROGRAMS.remove(program.read()?.0).map(drop).map_err(invalid_program)
    }),
    rtc_api!(hiprtcAddNameExpression, "4.2", |program: ProgramHandle, expression: Text| {
        program.with(|program| program.add_name_expression(expression.name()?))
    }),
    rtc_api!(hiprtcCompileProgram, "4.2", |program: ProgramHandle, count: i32, options: Pointer<Text>| {
        program.with(|program| program.compile(&read_options(options, length(count)?)?))
    }),
    rtc_api!(hiprtcGetLoweredName, "4.2", |program: ProgramHandle, expression: Text, name: Pointer<Text>| {
        program.with(|program| Ok(name.write(program.lowered_name(&expression.name()?)?)?))
    }),
    rtc_api!(hiprtcGetProgramLogSize, "4.2", |program: ProgramHandle, bytes: Pointer<usize>| {
        program.with(|program| Ok(bytes.write(program.log.len())?))
    }),
    rtc_api!(hiprtcGetProgramLog, "4.2", |program: ProgramHandle, log: Pointer<u8>| {
        program.with(|program| Ok(log.write_list(&program.log)?))
    }),
    rtc_api!(hiprtcGetCodeSize, "4.2", |program: ProgramHandle, bytes: Pointer<usize>| {
        program.with(|program| Ok(bytes.write(program.output(Form::Code)?.len())?))
    }),
    rtc_api!(hiprtcGetCode, "4.2", |program: ProgramHandle, code: Pointer<u8>| {
        program.with(|program| Ok(code.write_list(program.output(Form::Code)?)?))
    }),
    rtc_api!(hiprtcGetBitcodeSize, "5.3", |program: ProgramHandle, bytes: Pointer<usize>| {
        program.with(|program| Ok(bytes.write(program.output(Form::Bitcode)?.len())?))
    }),
    rtc_api!(hiprtcGetBitcode, "5.3", |program: ProgramHandle, bitcode: Pointer<u8>| {
        program.with(|program| Ok(bitcode.write_list(program.output(Form::Bitcode)?)?))
    }),
];

fn create(source: Text, name: Text, headers: Vec<Header>) -> Result<ProgramHandle> {
    let name =
        if name.0 == 0 { "CompileSource".into() } else { String::from_utf8_lossy(&name.bytes()?).into() };
    let source = source.bytes_up_to(MAX_SOURCE_BYTES)?;
    let input = coxa_rtc::Program { name, source, headers, name_expressions: Vec::new() };
    Ok(ProgramHandle(PROGRAMS.insert(Arc::new(Lock::new(Program { input, ..Program::default() })))))
}

enum Form {
    Code,
    Bitcode,
}

impl ProgramHandle {
    fn with(self, action: impl FnOnce(&mut Program) -> Outcome) -> Outcome {
        action(&mut PROGRAMS.get(self.0).map_err(invalid_program)?.lock())
    }
}

impl Program {
    fn add_name_expression(&mut self, expression: String) -> Outcome {
        if self.compiled.is_some() {
            return Err(Failure::new(
                Status::NoNameExpressionsAfterCompilation,
                "the program is compiled already",
            ));
        }
        self.input.name_expressions.push(expression);
        Ok(())
    }

    fn compile(&mut self, options: &[OsString]) -> Outcome {
        let result = self.input.compile(options, device_target);
        let log = result.as_ref().map_or_else(RtcError::to_string, |compiled| compiled.log.clone());
        self.log = if log.is_empty() { Vec::new() } else { (log + "\0").into() };
        self.compiled = None;
        self.compiled =
            Some(result.map_err(|cause| match Failure::of_tool(&cause, Status::Compilation) {
                // Tuners compile sources that may be wrong, and callers print the log themselves.
                Failure(status, error) if matches!(cause, RtcError::Rejected(_)) => {
                    Failure(status, error.quiet())
                }
                failure => failure,
            })?);
        Ok(())
    }

    fn lowered_name(&mut self, expression: &str) -> Outcome<Text> {
        let not_compiled =
            || Failure::new(Status::NoLoweredNamesBeforeCompilation, "the program is not compiled");
        let names = &self.compiled.as_ref().ok_or_else(not_compiled)?.lowered_names;
        let same = |added: &String| added.trim_start_matches('&') == expression.trim_start_matches('&');
        let found = self
            .input
            .name_expressions
            .iter()
            .position(same)
            .and_then(|index| CString::new(&*names[index]).ok());
        let name = found.ok_or_else(|| {
            Failure::new(
                Status::NameExpressionNotValid,
                "that expression was not given to hiprtcAddNameExpression",
            )
        })?;
        let index = self.lowered_names.iter().position(|kept| *kept == name).unwrap_or_else(|| {
            self.lowered_names.push(name);
            self.lowered_names.len() - 1
        });
        Ok(Text(self.lowered_names[index].as_ptr() as u64))
    }

    fn output(&self, form: Form) -> Outcome<&[u8]> {
        let reason = match (&self.compiled, form) {
            (None, _) => "the program has not been compiled successfully",
            (Some(compiled), Form::Code) if compiled.is_bitcode() => {
                "-fgpu-rdc gave bitcode; use hiprtcGetBitcode"
            }
            (Some(compiled), Form::Bitcode) if !compiled.is_bitcode() => "only -fgpu-rdc gives bitcode",
            (Some(compiled), _) => return Ok(&compiled.output),
        };
        Err(Failure::new(Status::InvalidProgram, reason))
    }
}

/// Compiling needs no device, so with none it is for the default target.
pub fn device_target() -> Target {
    current_context().map_or_else(|_| preferred_target(&[]), |context| context.properties().target)
}

pub fn read_options(options: Pointer<Text>, count: usize) -> Result<Vec<OsString>> {
    options.read_list(count)?.into_iter().map(|option| option.bytes().map(OsString::from_vec)).collect()
}

fn read_headers(count: i32, texts: Pointer<Text>, names: Pointer<Text>) -> Result<Vec<Header>> {
    let count = length(count)?;
    let header = |(text, name): (Text, OsString)| {
        Ok(Header { name: name.into(), text: text.bytes_up_to(MAX_SOURCE_BYTES)? })
    };
    texts.read_list(count)?.into_iter().zip(read_options(names, count)?).map(header).collect()
}

fn length(count: i32) -> Result<usize> {
    count.try_into().map_err(|_| error!(InvalidValue, "the count {count} is negative"))
}

fn invalid_program(error: Error) -> Failure {
    Failure(Status::InvalidProgram, error)
}

fn status_name(status: i32) -> Text {
    let other =
        if status == Status::Linking as i32 { c"HIPRTC_ERROR_LINKING" } else { c"Invalid HIPRTC error code" };
    Text(STATUS_NAMES.get(status as usize).unwrap_or(&other).as_ptr() as u64)
}
