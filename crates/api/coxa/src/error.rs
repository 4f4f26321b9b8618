//! The one error type.

use std::fmt;

use coxa_object::ObjectError;
use coxa_rtc::RtcError;
use coxa_runtime::error;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A HIP error code, with a message that explains it.
#[derive(Clone, Debug)]
pub struct Error(coxa_runtime::Error);

impl Error {
    /// The `hipError_t` that the C API gives for the same fault.
    pub fn code(&self) -> i32 {
        self.0.code() as i32
    }

    /// The code's name, such as `hipErrorInvalidValue`.
    pub fn name(&self) -> &'static str {
        self.0.code().name()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(kernel) = self.0.kernel() {
            write!(formatter, "kernel {kernel}: ")?;
        }
        write!(formatter, "{} ({})", self.0, self.name())
    }
}

impl std::error::Error for Error {}

/// Converts to the public error type. `From` would make the internal error types part of the API.
pub(crate) trait Public<T> {
    fn public(self) -> Result<T>;
}

impl<T> Public<T> for coxa_runtime::Result<T> {
    fn public(self) -> Result<T> {
        self.map_err(Error)
    }
}

impl<T> Public<T> for Result<T, ObjectError> {
    fn public(self) -> Result<T> {
        self.map_err(|cause| Error(cause.into()))
    }
}

impl<T> Public<T> for Result<T, RtcError> {
    fn public(self) -> Result<T> {
        self.map_err(|cause| match cause {
            RtcError::Rejected(_) => Error(error!(InvalidSource, "{cause}")),
            RtcError::InvalidInput(_) | RtcError::InvalidOption(_) => Error(error!(InvalidValue, "{cause}")),
            RtcError::MissingToolchain(_) | RtcError::System(_) => Error(error!(OperatingSystem, "{cause}")),
        })
    }
}

/// Returns `hipErrorInvalidValue` unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return $crate::error::Public::public(Err(coxa_runtime::error!(InvalidValue, $($message)+)));
        }
    };
}
pub(crate) use require;
