//! Why a module cannot be translated.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SpirvError {
    #[error("{0}")]
    Damaged(String),
    #[error("the SPIR-V uses {0}, which is not supported; build with --offload-arch=gfxNNN")]
    Unsupported(String),
}

pub(crate) type Result<T> = std::result::Result<T, SpirvError>;

pub(crate) fn damaged<T>(reason: impl Into<String>) -> Result<T> {
    Err(SpirvError::Damaged(reason.into()))
}

pub(crate) fn unsupported<T>(what: impl Into<String>) -> Result<T> {
    Err(SpirvError::Unsupported(what.into()))
}
