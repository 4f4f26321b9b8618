//! Why a container or code object cannot be used.

use std::fmt::Display;
use std::path::Path;

use crate::kpack::ARCHIVE_MAGIC;

pub(crate) const BITCODE: &str =
    "LLVM bitcode must be linked first, by hipcc --hip-link or hiprtcLinkComplete";

pub(crate) const SPIRV_MAGIC: &[u8] = b"\x03\x02\x23\x07";
pub(crate) const BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ObjectError {
    /// The bytes are some other kind of file.
    #[error("not a code object or offload bundle: {0}")]
    Unrecognized(String),
    #[error("damaged {container}: {reason}")]
    Damaged { container: &'static str, reason: String },
    /// A valid file of a kind that Coxa does not read.
    #[error("{0}")]
    Unsupported(String),
    #[error("{what} is {bytes} bytes, over the limit of {limit}")]
    TooLarge { what: &'static str, bytes: u64, limit: u64 },
    #[error("the code object uses `{0}` but does not define it; link it with the code that does")]
    UndefinedSymbol(String),
    /// A bundle in which nothing is machine code for a known processor.
    #[error("the bundle holds no code that Coxa can run: {0}")]
    NoUsableCode(String),
    /// A kpack archive that is damaged, or else is missing or lacks the code. The text names the file.
    #[error("{text}")]
    Archive { text: String, is_damaged: bool },
}

pub(crate) type Result<T> = std::result::Result<T, ObjectError>;

impl ObjectError {
    pub(crate) fn damaged(container: &'static str, reason: impl ToString) -> Self {
        Self::Damaged { container, reason: reason.to_string() }
    }

    pub(crate) fn damaged_object(reason: impl ToString) -> Self {
        Self::damaged("code object", reason)
    }

    /// Names what `bytes` seem to be, for a file that starts with none of the magic numbers that Coxa reads.
    pub(crate) fn unrecognized(bytes: &[u8]) -> Self {
        match bytes {
            [] => Self::Unrecognized("it is empty".into()),
            _ if bytes.starts_with(SPIRV_MAGIC) => Self::Unsupported(
                "bare SPIR-V does not record its length; pass a bundle or a file, or use hipLinkAddData"
                    .into(),
            ),
            _ if bytes.starts_with(ARCHIVE_MAGIC) => {
                Self::Unrecognized("it is a kpack archive, which is loaded by way of its library".into())
            }
            _ if bytes.starts_with(BITCODE_MAGIC) => Self::Unsupported(BITCODE.into()),
            _ => Self::Unrecognized(format!(
                "it starts with \"{}\"",
                bytes[..bytes.len().min(8)].escape_ascii()
            )),
        }
    }

    pub(crate) fn in_archive(path: &Path, cause: impl Display) -> Self {
        Self::Archive { text: format!("{}: {cause}", path.display()), is_damaged: true }
    }

    /// The size as a `usize`, if it is within the limit.
    pub(crate) fn size_within(what: &'static str, bytes: u64, limit: u64) -> Result<usize> {
        usize::try_from(bytes).ok().filter(|_| bytes <= limit).ok_or(Self::TooLarge { what, bytes, limit })
    }
}

impl From<object::Error> for ObjectError {
    fn from(error: object::Error) -> Self {
        Self::damaged_object(error)
    }
}
