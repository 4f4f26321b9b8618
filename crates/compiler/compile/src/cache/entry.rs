//! The one format of everything in the cache.
//!
//! A file holds a checksum of the rest, the key, the [`FINGERPRINT`] of the LLVM that made it, a line with the label,
//! a line with the metadata as JSON, and the code. The three numbers take 16 bytes each.

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128;

use crate::Key;
use crate::llvm::FINGERPRINT;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry<Metadata> {
    /// What `coxa cache list` and `perf` call it.
    pub label: String,
    pub metadata: Metadata,
    pub code: Vec<u8>,
}

impl<Metadata: Serialize> Entry<Metadata> {
    pub(super) fn encode(&self, key: Key) -> Vec<u8> {
        let keys = [key, *FINGERPRINT].map(|key| key.0.to_le_bytes());
        let label = self.label.replace('\n', " ");
        let metadata =
            serde_json::to_vec(&self.metadata).expect("no metadata has a map whose keys are not text");
        let body = [keys.as_flattened(), label.as_bytes(), b"\n", &metadata, b"\n", &self.code].concat();
        [&xxh3_128(&body).to_le_bytes()[..], &body].concat()
    }
}

/// The parts of a file whose checksum is right.
pub(super) struct Encoded<'b> {
    pub key: Key,
    pub llvm: Key,
    label: &'b [u8],
    metadata: &'b [u8],
    code: &'b [u8],
}

impl<'b> Encoded<'b> {
    pub fn parse(mut rest: &'b [u8]) -> Option<Self> {
        let number = |rest: &mut &[u8]| Some(u128::from_le_bytes(rest.split_off(..16)?.try_into().ok()?));
        if number(&mut rest)? != xxh3_128(rest) {
            return None;
        }
        let key = Key(number(&mut rest)?);
        let llvm = Key(number(&mut rest)?);
        let mut parts = rest.splitn(3, |&byte| byte == b'\n');
        Some(Self { key, llvm, label: parts.next()?, metadata: parts.next()?, code: parts.next()? })
    }

    pub fn label(&self) -> String {
        String::from_utf8_lossy(self.label).into()
    }

    pub fn decode<Metadata: DeserializeOwned>(&self) -> Option<Entry<Metadata>> {
        let metadata = serde_json::from_slice(self.metadata).ok()?;
        Some(Entry { label: self.label(), metadata, code: self.code.to_vec() })
    }
}
