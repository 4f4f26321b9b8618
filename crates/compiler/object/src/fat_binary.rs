//! The device code of one source file, wherever it is kept.

use bytes::Bytes;
use coxa_isa::{Target, TargetId};

use crate::bundle::{Bundle, Entry};
use crate::error::Result;
use crate::kpack::Reference;

#[derive(Clone, Debug)]
pub enum FatBinary {
    /// What [`Bundle::parse`] takes.
    Embedded(Bytes),
    /// A library's reference to kpack archives.
    Referenced(Reference),
    /// One name in an archive, or the unlinked code of an object file.
    Archived(Bundle),
}

impl FatBinary {
    /// The known processors that there is code for. It is empty if that cannot be read.
    pub fn targets(&self) -> Vec<Target> {
        match self {
            Self::Embedded(bytes) => {
                Bundle::parse(bytes.clone()).map(|it| it.targets().collect()).unwrap_or_default()
            }
            Self::Referenced(reference) => {
                reference.installed_targets().iter().filter_map(|name| Entry::processor(name)).collect()
            }
            Self::Archived(bundle) => bundle.targets().collect(),
        }
    }

    /// The code that a device would run.
    pub fn choose(&self, device: TargetId) -> Result<Entry> {
        let bundle = match self {
            Self::Embedded(bytes) => Bundle::parse(bytes.clone())?,
            Self::Referenced(reference) => return reference.choose(device),
            Self::Archived(bundle) => bundle.clone(),
        };
        Ok(bundle.choose(device)?.0.clone())
    }

    /// The code for every target, with any checksum verified.
    pub fn whole(&self) -> Result<Bundle> {
        match self {
            Self::Embedded(bytes) => Bundle::parse_whole(bytes.clone()),
            Self::Referenced(reference) => reference.whole(),
            Self::Archived(bundle) => Ok(bundle.clone()),
        }
    }
}
