//! The one way into the library and out of it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use coxa_hsa_abi::Status;
use coxa_runtime::{ErrorCode, diagnostics};

pub type Result<T = ()> = std::result::Result<T, Error>;

/// An empty message is for a status that correct programs provoke.
pub struct Error {
    pub status: Status,
    pub message: String,
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self { status, message: String::new() }
    }
}

impl From<coxa_runtime::Error> for Error {
    fn from(cause: coxa_runtime::Error) -> Self {
        let status = match cause.code() {
            ErrorCode::OutOfMemory | ErrorCode::LaunchOutOfResources | ErrorCode::NoDevice => {
                Status::ERROR_OUT_OF_RESOURCES
            }
            ErrorCode::InvalidValue | ErrorCode::InvalidConfiguration => Status::ERROR_INVALID_ARGUMENT,
            ErrorCode::InvalidImage | ErrorCode::NoBinaryForGpu => Status::ERROR_INVALID_CODE_OBJECT,
            ErrorCode::SharedObjectSymbolNotFound => Status::ERROR_VARIABLE_UNDEFINED,
            ErrorCode::IllegalAddress => Status::ERROR_MEMORY_FAULT,
            ErrorCode::LaunchFailure | ErrorCode::LaunchTimeOut | ErrorCode::Assert => {
                Status::ERROR_EXCEPTION
            }
            _ => Status::ERROR,
        };
        let kernel = cause.kernel().map(|name| format!("kernel {name}: ")).unwrap_or_default();
        Self { status, message: format!("{kernel}{cause}") }
    }
}

impl Error {
    pub fn report(&self, subject: &str) -> Status {
        if !self.message.is_empty() {
            diagnostics::print_error(format_args!("{subject}: {} ({})", self.message, self.status));
        }
        self.status
    }
}

macro_rules! error {
    ($status:ident, $($message:tt)+) => {
        $crate::entry::Error { status: coxa_hsa_abi::Status::$status, message: format!($($message)+) }
    };
}

macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err(error!($($error)+));
        }
    };
}

/// Gives the status of a failure, after its diagnosis.
pub fn enter<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> std::result::Result<T, Status> {
    let outer = diagnostics::enter_call(name);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        coxa_platform::check_not_forked()?;
        coxa_host::keep_fault_signals();
        body()
    }));
    diagnostics::enter_call(outer);
    outcome.unwrap_or_else(|_| Err(error!(ERROR, "Coxa has a bug here"))).map_err(|error| error.report(name))
}

/// Declares calls that need `hsa_init` and return a status. Each body gives a [`Result`].
macro_rules! api {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name($($argument: $type),*) -> coxa_hsa_abi::Status {
            let body = || -> $crate::entry::Result { $crate::system::check_started()?; $body };
            $crate::entry::enter(stringify!($name), body).err().unwrap_or(coxa_hsa_abi::Status::SUCCESS)
        }
    )*};
}

/// Declares a call that has no status to return, under a name for each memory order. After an error it gives zero.
macro_rules! value_api {
    ($($name:ident)+; $parameters:tt -> $result:ty $body:block) => {
        $(value_api!(@one $name $parameters -> $result $body);)+
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) -> $result:ty $body:block) => {
        #[unsafe(no_mangle)]
        pub extern "C" fn $name($($argument: $type),*) -> $result {
            $crate::entry::enter(stringify!($name), || $body).unwrap_or_default()
        }
    };
}
