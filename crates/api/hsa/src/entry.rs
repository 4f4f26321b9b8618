//! How calls are declared, and the one path by which they enter and leave the library. The exports, the log, the trace,
//! the support table in the docs and the bad-argument test all come from these declarations.

use coxa_hsa_abi::Status;
use coxa_runtime::diagnostics::{self, calls};

use crate::error::{Result, catch_panic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    /// It does what HSA's headers say.
    Full,
    /// It is accepted, but does less than documented or ignores an argument. The text says what happens.
    Note(&'static str),
    /// It returns `HSA_STATUS_ERROR`. The text names the feature.
    Refused(&'static str),
}

/// One function of the API.
pub struct Call {
    /// Its symbols. An atomic operation has one for each memory order, and all are sequentially consistent here.
    pub names: &'static [&'static str],
    pub support: Support,
    /// The name and type of each.
    pub parameters: &'static [(&'static str, &'static str)],
    pub returns_status: bool,
    /// One for each name.
    pub functions: &'static [Function],
}

/// The address of a C function.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Function(pub *const ());

// SAFETY: the pointer is to code.
unsafe impl Sync for Function {}

/// An argument or a result, as the log shows it.
pub trait Shown {
    fn show(&self) -> String;
}

macro_rules! shown {
    ($format:literal: $($type:ty),*) => {$(
        impl Shown for $type {
            fn show(&self) -> String {
                format!($format, self)
            }
        }
    )*};
}

shown!("{}": u8, u16, u32, i32, i64, usize, Status);
shown!("{:#x}": u64);

impl Shown for () {
    fn show(&self) -> String {
        Status::SUCCESS.show()
    }
}

/// Only callbacks are optional.
impl<F: std::fmt::Pointer> Shown for Option<F> {
    fn show(&self) -> String {
        self.as_ref().map_or("0x0".into(), |callback| format!("{:p}", *callback))
    }
}

pub type Arguments<'a> = &'a [(&'static str, &'a dyn Shown)];

/// Runs a call's body. After a failure it prints the diagnosis and gives the status. A call with no `arguments` is left
/// out of the log and the trace.
pub fn enter<T: Shown>(
    name: &'static str,
    arguments: Option<Arguments<'_>>,
    body: impl FnOnce() -> Result<T>,
) -> std::result::Result<T, Status> {
    let outer = diagnostics::enter_call(name);
    let logged = arguments.zip(calls::start());
    let outcome = catch_panic(|| {
        coxa_platform::check_not_forked()?;
        coxa_host::ensure_fault_handler();
        body()
    });
    let outcome = outcome.map_err(|error| error.report_call(name));
    if let Some((arguments, start)) = logged {
        let shown: Vec<_> =
            arguments.iter().map(|(name, value)| format!("{name}={}", value.show())).collect();
        let result = outcome.as_ref().map_or_else(Shown::show, Shown::show);
        calls::record(name, "", &shown.join(", "), &result, start, coxa_platform::is_forked());
    }
    diagnostics::enter_call(outer);
    outcome
}

/// Declares all of a module's calls, and lists them in `CALLS` for [`crate::calls`]. Each body gives a [`Result`].
///
/// ```text
/// #[support(Full)]
/// fn hsa_a(signal: u64) { ... }                  // Returns a status, and fails before `hsa_init`.
///
/// #[support(Note("..."))]
/// #[before_init]
/// fn hsa_b() { ... }                             // Returns a status, and works before `hsa_init`.
///
/// #[support(Full)]
/// #[polled]                                      // Programs spin on it, so it is neither logged nor traced.
/// fn hsa_c | hsa_d(signal: u64) -> i64 { ... }   // Has two symbols. After an error it returns the type's default.
/// ```
macro_rules! api {
    ($(
        #[support($support:ident $(($text:expr))?)]
        $(#[$option:ident])?
        fn $($name:ident)|+ ($($parameter:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block
    )+) => {
        pub const CALLS: &[$crate::Call] = &[$(
            $crate::Call {
                names: &[$(stringify!($name)),+],
                support: $crate::Support::$support $(($text))?,
                parameters: &[$((stringify!($parameter), stringify!($type))),*],
                returns_status: stringify!($($result)?).is_empty(),
                functions: &[$($crate::entry::Function($name as *const ())),+],
            },
        )+];

        $(export!([$($name)+] [$($option)? $(-> $result)?] ($($parameter: $type),*) $body);)+
    };
}

/// Defines the C functions of one call, for `api!`.
macro_rules! export {
    ([$($name:ident)+] $form:tt $parameters:tt $body:block) => {
        $(export!($name $form $parameters $body);)+
    };
    ($name:ident [] $parameters:tt $body:block) => {
        export!($name [before_init] $parameters {
            $crate::system::check_initialized()?;
            $body
        });
    };
    ($name:ident [before_init] ($($parameter:ident: $type:ty),*) $body:block) => {
        pub extern "C" fn $name($($parameter: $type),*) -> coxa_hsa_abi::Status {
            let arguments: $crate::entry::Arguments<'_> = &[$((stringify!($parameter), &$parameter)),*];
            let outcome = $crate::entry::enter::<()>(stringify!($name), Some(arguments), || $body);
            outcome.err().unwrap_or(coxa_hsa_abi::Status::SUCCESS)
        }
    };
    ($name:ident [-> $result:ty] ($($parameter:ident: $type:ty),*) $body:block) => {
        pub extern "C" fn $name($($parameter: $type),*) -> $result {
            let arguments: $crate::entry::Arguments<'_> = &[$((stringify!($parameter), &$parameter)),*];
            $crate::entry::enter(stringify!($name), Some(arguments), || $body).unwrap_or_default()
        }
    };
    ($name:ident [polled -> $result:ty] ($($parameter:ident: $type:ty),*) $body:block) => {
        pub extern "C" fn $name($($parameter: $type),*) -> $result {
            $crate::entry::enter(stringify!($name), None, || $body).unwrap_or_default()
        }
    };
}
