//! The run-time compiler. Its calls return a `hiprtcResult`, and leave the runtime's last error alone.

use std::cell::Cell;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use coxa_isa::Target;
use coxa_rtc::{Compiled, Header, RtcError};
use coxa_runtime::{Error, ErrorCode, Handles, Lock, Result, error, preferred_target};

use crate::Support::Full;
use crate::caller::{Pointer, Text};
use crate::entry::Flavor;
use crate::thread::current_context;
use crate::{Entry, call};

const MAX_SOURCE_BYTES: usize = 1 << 30;
/// What AMD's library reports in every release.
const VERSION: (i32, i32) = (9, 0);

/// Declares the values of `hiprtcResult`, and the function that names them.
macro_rules! statuses {
    ($($name:ident = $value:literal,)+) => {
        c_numbers! { i32 { $($name = $value,)+ } }

        fn status_name(status: i32) -> Text {
            let name = match status {
                $($name => concat!(stringify!($name), "\0"),)+
                _ => "Invalid HIPRTC error code\0",
            };
            Text(name.as_ptr() as u64)
        }
    };
}

statuses! {
    HIPRTC_SUCCESS = 0,
    HIPRTC_ERROR_OUT_OF_MEMORY = 1,
    HIPRTC_ERROR_PROGRAM_CREATION_FAILURE = 2,
    HIPRTC_ERROR_INVALID_INPUT = 3,
    HIPRTC_ERROR_INVALID_PROGRAM = 4,
    HIPRTC_ERROR_INVALID_OPTION = 5,
    HIPRTC_ERROR_COMPILATION = 6,
    HIPRTC_ERROR_BUILTIN_OPERATION_FAILURE = 7,
    HIPRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION = 8,
    HIPRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION = 9,
    HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID = 10,
    HIPRTC_ERROR_INTERNAL_ERROR = 11,
    HIPRTC_ERROR_LINKING = 100,
}

/// A `hiprtcResult`.
type Status = i32;

/// The status that a hiprtc call returns, and the diagnosis, whose code a `hipLink*` call returns instead.
pub struct RtcFailure(pub Status, pub Error);

pub type RtcResult<T = ()> = Result<T, RtcFailure>;

impl From<Error> for RtcFailure {
    fn from(error: Error) -> Self {
        let status = match error.code() {
            ErrorCode::OutOfMemory => HIPRTC_ERROR_OUT_OF_MEMORY,
            ErrorCode::FileNotFound => HIPRTC_ERROR_PROGRAM_CREATION_FAILURE,
            _ => HIPRTC_ERROR_INVALID_INPUT,
        };
        Self(status, error)
    }
}

impl RtcFailure {
    fn new(status: Status, reason: &str) -> Self {
        Self(status, error!(InvalidValue, "{reason}"))
    }

    /// For a failure of clang or lld. `refusal` is the status if the tool is missing or refuses its input.
    pub fn of_tool(cause: &RtcError, refusal: Status) -> Self {
        let (status, code) = match cause {
            RtcError::InvalidInput(_) => (HIPRTC_ERROR_INVALID_INPUT, ErrorCode::InvalidValue),
            RtcError::InvalidOption(_) => (HIPRTC_ERROR_INVALID_OPTION, ErrorCode::InvalidValue),
            RtcError::MissingToolchain(_) => (refusal, ErrorCode::NotSupported),
            RtcError::Rejected(_) => (refusal, ErrorCode::InvalidImage),
            RtcError::System(_) => (HIPRTC_ERROR_INTERNAL_ERROR, ErrorCode::OperatingSystem),
        };
        Self(status, Error::new(code, format_args!("{}", cause.to_string().trim_end())))
    }
}

/// As `api!`, for a body that gives an [`RtcResult`].
macro_rules! rtc_api {
    ($name:ident, $version:literal, $support:expr, |$($argument:ident: $type:ty),*| $body:expr) => {{
        extern "C" fn function<const FLAVOR: u8>($($argument: $type),*) -> i32 {
            let describe = || $crate::call::describe(&[$((stringify!($argument), &$argument)),*]);
            $crate::api::rtc::with_status(stringify!($name), $crate::entry::Flavor(FLAVOR), &describe, &|| $body)
        }
        let parameters = parameters!($($argument: $type),*);
        let entry = $crate::Entry::new(stringify!($name), $version, $support, parameters, functions!(function, 0));
        $crate::Entry { returns_error: false, ..entry }
    }};
}
pub(super) use rtc_api;

pub fn with_status(
    name: &'static str,
    flavor: Flavor,
    describe: &dyn Fn() -> String,
    body: &dyn Fn() -> RtcResult,
) -> i32 {
    let status = Cell::new(HIPRTC_ERROR_INTERNAL_ERROR);
    let keep_status = || {
        coxa_host::ensure_fault_handler();
        body().map_err(|RtcFailure(failed, error)| {
            status.set(failed);
            error
        })
    };
    call::with_value(name, flavor, describe, &keep_status).map_or(status.get(), |()| HIPRTC_SUCCESS)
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
    value_api!(hiprtcGetErrorString, "4.2", Full, Text, Text(0), |status: i32| Ok(status_name(status))),
    rtc_api!(hiprtcVersion, "4.2", Full, |major: Pointer<i32>, minor: Pointer<i32>| {
        minor.check_writable()?;
        Ok(major.write(VERSION.0).and_then(|()| minor.write(VERSION.1))?)
    }),
    rtc_api!(
        hiprtcCreateProgram,
        "4.2",
        Full,
        |program: Pointer<ProgramHandle>,
         source: Text,
         name: Text,
         count: i32,
         headers: Pointer<Text>,
         names: Pointer<Text>| {
            program.check_writable().map_err(invalid_program)?;
            Ok(program.write(create(source, name, read_headers(count, headers, names)?)?)?)
        }
    ),
    rtc_api!(hiprtcDestroyProgram, "4.2", Full, |program: Pointer<ProgramHandle>| {
        PROGRAMS.remove(program.read()?.0).map(drop).map_err(invalid_program)
    }),
    rtc_api!(hiprtcAddNameExpression, "4.2", Full, |program: ProgramHandle, expression: Text| {
        program.with(|program| program.add_name_expression(expression.name()?))
    }),
    rtc_api!(
        hiprtcCompileProgram,
        "4.2",
        Full,
        |program: ProgramHandle, count: i32, options: Pointer<Text>| {
            let compile = || program.with(|program| program.compile(&read_options(options, length(count)?)?));
            coxa_runtime::diagnostics::explain_wait(|| "hiprtc to compile a program".into(), compile)
        }
    ),
    rtc_api!(
        hiprtcGetLoweredName,
        "4.2",
        Full,
        |program: ProgramHandle, expression: Text, name: Pointer<Text>| {
            program.with(|program| Ok(name.write(program.lowered_name(&expression.name()?)?)?))
        }
    ),
    rtc_api!(hiprtcGetProgramLogSize, "4.2", Full, |program: ProgramHandle, bytes: Pointer<usize>| {
        program.with(|program| Ok(bytes.write(program.log.len())?))
    }),
    rtc_api!(hiprtcGetProgramLog, "4.2", Full, |program: ProgramHandle, log: Pointer<u8>| {
        program.with(|program| Ok(log.write_list(&program.log)?))
    }),
    rtc_api!(hiprtcGetCodeSize, "4.2", Full, |program: ProgramHandle, bytes: Pointer<usize>| {
        program.with(|program| Ok(bytes.write(program.output(OutputKind::Code)?.len())?))
    }),
    rtc_api!(hiprtcGetCode, "4.2", Full, |program: ProgramHandle, code: Pointer<u8>| {
        program.with(|program| Ok(code.write_list(program.output(OutputKind::Code)?)?))
    }),
    rtc_api!(hiprtcGetBitcodeSize, "5.3", Full, |program: ProgramHandle, bytes: Pointer<usize>| {
        bytes.check_writable()?;
        program.with(|program| Ok(bytes.write(program.output(OutputKind::Bitcode)?.len())?))
    }),
    rtc_api!(hiprtcGetBitcode, "5.3", Full, |program: ProgramHandle, bitcode: Pointer<u8>| {
        bitcode.check_writable()?;
        program.with(|program| Ok(bitcode.write_list(program.output(OutputKind::Bitcode)?)?))
    }),
];

fn create(source: Text, name: Text, headers: Vec<Header>) -> Result<ProgramHandle> {
    let name =
        if name.0 == 0 { "CompileSource".into() } else { String::from_utf8_lossy(&name.bytes()?).into() };
    let source = source.bytes_up_to(MAX_SOURCE_BYTES)?;
    let input = coxa_rtc::Program { name, source, headers, name_expressions: Vec::new() };
    Ok(ProgramHandle(PROGRAMS.insert(Arc::new(Lock::new(Program { input, ..Program::default() })))))
}

enum OutputKind {
    Code,
    Bitcode,
}

impl ProgramHandle {
    fn with(self, action: impl FnOnce(&mut Program) -> RtcResult) -> RtcResult {
        action(&mut PROGRAMS.get(self.0).map_err(invalid_program)?.lock())
    }
}

impl Program {
    fn add_name_expression(&mut self, expression: String) -> RtcResult {
        if self.compiled.is_some() {
            return Err(RtcFailure::new(
                HIPRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION,
                "the program is compiled already",
            ));
        }
        self.input.name_expressions.push(expression);
        Ok(())
    }

    fn compile(&mut self, options: &[OsString]) -> RtcResult {
        let result = self.input.compile(options, device_target);
        let log = result.as_ref().map_or_else(RtcError::to_string, |compiled| compiled.log.clone());
        self.log = if log.is_empty() { Vec::new() } else { (log + "\0").into() };
        self.compiled = None;
        self.compiled =
            Some(result.map_err(|cause| match RtcFailure::of_tool(&cause, HIPRTC_ERROR_COMPILATION) {
                // Autotuners compile sources that may be wrong, and callers print the log themselves.
                RtcFailure(status, error) if matches!(cause, RtcError::Rejected(_)) => {
                    RtcFailure(status, error.quiet())
                }
                failure => failure,
            })?);
        Ok(())
    }

    fn lowered_name(&mut self, expression: &str) -> RtcResult<Text> {
        let not_compiled = || {
            RtcFailure::new(HIPRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION, "the program is not compiled")
        };
        let names = &self.compiled.as_ref().ok_or_else(not_compiled)?.lowered_names;
        let same = |added: &String| added.trim_start_matches('&') == expression.trim_start_matches('&');
        let found = self
            .input
            .name_expressions
            .iter()
            .position(same)
            .and_then(|index| CString::new(&*names[index]).ok());
        let name = found.ok_or_else(|| {
            RtcFailure::new(
                HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID,
                "that expression was not given to hiprtcAddNameExpression",
            )
        })?;
        let index = self.lowered_names.iter().position(|kept| *kept == name).unwrap_or_else(|| {
            self.lowered_names.push(name);
            self.lowered_names.len() - 1
        });
        Ok(Text(self.lowered_names[index].as_ptr() as u64))
    }

    fn output(&self, kind: OutputKind) -> RtcResult<&[u8]> {
        let reason = match (&self.compiled, kind) {
            (None, _) => "the program has not been compiled successfully",
            (Some(compiled), OutputKind::Code) if compiled.is_bitcode() => {
                "-fgpu-rdc gave bitcode; use hiprtcGetBitcode"
            }
            (Some(compiled), OutputKind::Bitcode) if !compiled.is_bitcode() => "only -fgpu-rdc gives bitcode",
            (Some(compiled), _) => return Ok(&compiled.output),
        };
        Err(RtcFailure::new(HIPRTC_ERROR_INVALID_PROGRAM, reason))
    }
}

/// The current device's target. Compiling needs no device, so with none this is the default target.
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

fn invalid_program(error: Error) -> RtcFailure {
    RtcFailure(HIPRTC_ERROR_INVALID_PROGRAM, error)
}
