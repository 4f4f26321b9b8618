//! A failed call's status and diagnosis.

use coxa_hsa_abi::Status;
use coxa_runtime::{ErrorCode, diagnostics};

pub type Result<T = ()> = std::result::Result<T, Error>;

/// The message is empty for a status that correct programs also get, so that nothing is printed.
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
        if cause.is_quiet() {
            return status.into();
        }
        let kernel = cause.kernel().map(|name| format!("kernel {name}: ")).unwrap_or_default();
        Self { status, message: format!("{kernel}{cause}") }
    }
}

impl Error {
    /// Prints the diagnosis, if there is one.
    pub fn report(&self, subject: &str) -> Status {
        if !self.message.is_empty() {
            diagnostics::print_error(format_args!("{subject}: {} ({})", self.message, self.status));
        }
        self.status
    }

    /// As [`report`](Self::report), and it tells the checker too.
    pub fn report_call(&self, name: &str) -> Status {
        if let Some(observer) = coxa_platform::observer().filter(|_| !self.message.is_empty()) {
            observer.hsa_call_failed(name, &self.status.to_string(), &self.message);
        }
        self.report(name)
    }
}

macro_rules! error {
    ($status:ident, $($message:tt)+) => {
        $crate::error::Error { status: coxa_hsa_abi::Status::$status, message: format!($($message)+) }
    };
}

macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err(error!($($error)+));
        }
    };
}

/// Runs `work`, and turns a panic into an error.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    coxa_host::catch_panic(work).unwrap_or_else(|_| Err(error!(ERROR, "Coxa has a bug here")))
}
