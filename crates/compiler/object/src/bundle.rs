//! Offload bundles, which hold a code object for each target, and the choice among them.

use std::cmp::Reverse;
use std::ops::Range;

use bytes::Bytes;
use coxa_isa::{Target, TargetId};

use crate::CodeObject;
use crate::compressed::{COMPRESSED_MAGIC, Compressed};
use crate::elf::ElfIdentity;
use crate::error::{BITCODE_MAGIC, ObjectError, Result, SPIRV_MAGIC};
use crate::extent::{ByteReader, MAX_CONTAINER_BYTES};
use crate::kpack::Stored;

pub(crate) const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
/// The target of AMD's flavour of SPIR-V.
const SPIRV_TARGET: &str = "amdgcnspirv";
const MAX_ENTRIES: u64 = 4096;
const MAX_ID_BYTES: u64 = 4096;
/// A compressed bundle up to this size is unpacked whole, and its checksum is verified.
const MAX_VERIFIED_BYTES: usize = 1 << 20;

/// The device code of one fat binary or module file.
#[derive(Clone, Debug)]
pub struct Bundle {
    entries: Vec<Entry>,
}

/// The code for one target. Its bytes are not looked at until it is loaded.
#[derive(Clone)]
pub struct Entry {
    name: String,
    target: Option<Target>,
    contents: Contents,
}

#[derive(Clone)]
enum Contents {
    /// A part of what the bundle was parsed from.
    Plain(Bytes),
    /// A part of the whole decompressed bundle.
    Unpacked(Bytes),
    Packed(Compressed, Range<usize>),
    /// In a kpack archive.
    Stored(Stored),
}

/// How well an entry suits a device, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Exact,
    /// The generic target that the device is a member of.
    Generic,
    SameWaveSize,
    /// Host code that picks launch shapes from `warpSize` may pick wrong ones.
    OtherWaveSize,
}

/// Orders code by how well it suits a device, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub fit: Fit,
    distance: u16,
    /// A card would refuse such code.
    has_other_features: bool,
    /// As on AMD's runtime, code that states more of the device's features comes first.
    stated: Reverse<(usize, bool)>,
}

impl Rank {
    /// `name` is a target ID. It is `None` for an unknown processor.
    pub fn of(name: &str, device: TargetId) -> Option<Self> {
        let target = Entry::processor(name)?;
        let features = TargetId::parse(name).map(|id| id.features).unwrap_or_default();
        // What the device does not state of the code's features is taken to be as on a card.
        let modes = TargetId { target, features: device.features }.completed().features;
        Some(Self {
            fit: Fit::of(target, device.target),
            distance: target.distance(device.target),
            has_other_features: features.conflict_with(modes),
            stated: Reverse((features.stated_count(), features.sramecc.is_some())),
        })
    }
}

impl Bundle {
    /// Reads the table of a bundle or a compressed bundle. A bare code object or SPIR-V module is a bundle of one.
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self> {
        Self::parse_verifying(bytes.into(), MAX_VERIFIED_BYTES)
    }

    /// For a caller that wants every entry. A compressed bundle is unpacked at once, and its checksum is verified.
    pub fn parse_whole(bytes: impl Into<Bytes>) -> Result<Self> {
        Self::parse_verifying(bytes.into(), usize::MAX)
    }

    fn parse_verifying(bytes: Bytes, max_verified_bytes: usize) -> Result<Self> {
        if !bytes.starts_with(COMPRESSED_MAGIC) {
            return Self::of_plain(bytes, Contents::Plain);
        }
        let compressed = Compressed::parse(bytes)?;
        let length = compressed.header.raw_bytes;
        if length > max_verified_bytes {
            let mut reader = compressed.reader()?;
            if reader.array_at(0).is_some_and(|start: [u8; BUNDLE_MAGIC.len()]| start == BUNDLE_MAGIC) {
                let table = BundleTable::read(&mut reader)?;
                return Self::of_table(table, length, |range| Contents::Packed(compressed.clone(), range));
            }
        }
        Self::of_plain(compressed.unpack_and_verify()?, Contents::Unpacked)
    }

    fn of_plain(bytes: Bytes, contents: fn(Bytes) -> Contents) -> Result<Self> {
        if bytes.starts_with(BUNDLE_MAGIC) {
            let table = BundleTable::read(&mut ByteReader::slice(&bytes))?;
            return Self::of_table(table, bytes.len(), |range| contents(bytes.slice(range)));
        }
        let target =
            if bytes.starts_with(SPIRV_MAGIC) { None } else { Some(ElfIdentity::read(&bytes)?.target) };
        let entry = Entry {
            name: target.map_or(SPIRV_TARGET, Target::name).into(),
            target,
            contents: contents(bytes),
        };
        Ok(Self { entries: vec![entry] })
    }

    fn of_table(
        table: BundleTable,
        length: usize,
        contents: impl Fn(Range<usize>) -> Contents,
    ) -> Result<Self> {
        let mut entries = Vec::new();
        for (id, range) in table.rows {
            if range.is_empty() || id.starts_with("host-") {
                continue;
            }
            if range.end > length {
                return Err(damaged(format!(
                    "entry `{id}` ends at byte {}, but there are {length}",
                    range.end
                )));
            }
            let name = target_id(&id).to_owned();
            entries.push(Entry { target: Entry::processor(&name), name, contents: contents(range) });
        }
        Ok(Self { entries })
    }

    pub(crate) fn of_entries(entries: impl IntoIterator<Item = Entry>) -> Self {
        Self { entries: entries.into_iter().collect() }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The known processors that the bundle has code for. One can repeat, with other features.
    pub fn targets(&self) -> impl Iterator<Item = Target> {
        self.entries.iter().filter_map(Entry::target)
    }

    /// Picks the entry for `device`: its own, else its generic target's, else the nearest. It prefers one with the
    /// device's wave size.
    pub fn choose(&self, device: impl Into<TargetId>) -> Result<(&Entry, Fit)> {
        let device = device.into();
        let ranked = self.entries.iter().filter_map(|entry| Some((entry, Rank::of(&entry.name, device)?)));
        let best = ranked.min_by_key(|&(_, rank)| rank);
        best.map(|(entry, rank)| (entry, rank.fit)).ok_or_else(|| self.nothing_usable())
    }

    /// Its SPIR-V, if it has no code that a card like `device` would run.
    pub fn spirv_for(&self, device: TargetId) -> Option<&Entry> {
        let has_own = self.choose(device).is_ok_and(|(_, fit)| fit.is_native());
        self.entries.iter().find(|entry| entry.is_spirv() && !has_own)
    }

    fn nothing_usable(&self) -> ObjectError {
        let names: Vec<_> = self.entries.iter().map(Entry::name).collect();
        ObjectError::NoUsableCode(match names.join(", ") {
            list if list.is_empty() => "it has no device code at all".into(),
            list if self.entries.iter().any(Entry::is_spirv) => {
                format!("it has only {list}, which is not machine code")
            }
            list => {
                let [oldest, newest] = [Target::processors().next(), Target::processors().next_back()]
                    .map(|end| end.expect("there are processors"));
                format!("it has only {list}; build with an --offload-arch from {oldest} to {newest}")
            }
        })
    }
}

impl Entry {
    /// `name` is a target ID.
    pub fn plain(name: &str, bytes: Bytes) -> Self {
        Self { name: name.into(), target: Self::processor(name), contents: Contents::Plain(bytes) }
    }

    /// `id` is one such as `hip-amdgcn-amd-amdhsa--gfx90a`. It is `None` for the host's entry.
    pub(crate) fn with_id(id: &str, bytes: Bytes) -> Option<Self> {
        (!id.starts_with("host-")).then(|| Self::plain(target_id(id), bytes))
    }

    pub(crate) fn stored(name: &str, stored: Stored) -> Self {
        Self { name: name.into(), target: Self::processor(name), contents: Contents::Stored(stored) }
    }

    /// The processor of a target ID, if it is a known one.
    pub(crate) fn processor(name: &str) -> Option<Target> {
        Target::from_name(name.split(':').next()?)
    }

    /// The processor and its features, as the bundle spells them: `gfx90a:xnack-`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` for SPIR-V and for processors that Coxa does not know.
    pub fn target(&self) -> Option<Target> {
        self.target
    }

    /// Its bytes, if they are a part of what the bundle was parsed from.
    pub fn plain_bytes(&self) -> Option<&[u8]> {
        if let Contents::Plain(bytes) = &self.contents { Some(bytes) } else { None }
    }

    /// Those of a compressed bundle are a copy, so that the rest can be freed.
    pub fn bytes(&self) -> Result<Bytes> {
        match &self.contents {
            Contents::Plain(bytes) => Ok(bytes.clone()),
            Contents::Unpacked(bytes) => Ok(Bytes::copy_from_slice(bytes)),
            Contents::Packed(compressed, range) => compressed.unpack(range.clone()),
            Contents::Stored(stored) => stored.bytes(),
        }
    }

    pub fn load(&self) -> Result<CodeObject> {
        if self.target.is_none() {
            return Err(ObjectError::Unsupported(format!("the processor {} is not supported", self.name)));
        }
        CodeObject::parse(self.bytes()?).map_err(|cause| match &self.contents {
            Contents::Stored(stored) => ObjectError::in_archive(&stored.path, cause),
            _ => cause,
        })
    }

    pub fn is_spirv(&self) -> bool {
        self.name == SPIRV_TARGET
    }

    /// Whether it is what an object file holds under `-fgpu-rdc`.
    pub fn is_bitcode(&self) -> bool {
        self.plain_bytes().is_some_and(|bytes| bytes.starts_with(BITCODE_MAGIC))
    }
}

impl From<Entry> for Bundle {
    fn from(entry: Entry) -> Self {
        Self::of_entries([entry])
    }
}

impl std::fmt::Debug for Entry {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Entry({})", self.name)
    }
}

impl Fit {
    /// Whether real hardware would run the code.
    pub fn is_native(self) -> bool {
        self <= Self::Generic
    }

    pub fn of(code: Target, device: Target) -> Self {
        if code == device {
            Self::Exact
        } else if device.generic() == Some(code) {
            Self::Generic
        } else if code.native_wave_size() == device.native_wave_size() {
            Self::SameWaveSize
        } else {
            Self::OtherWaveSize
        }
    }
}

/// The end of an ID such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`. Old compilers wrote one hyphen.
fn target_id(id: &str) -> &str {
    id.split_once("-amd-amdhsa-").map_or(id, |(_, rest)| rest.trim_start_matches('-'))
}

/// The header of an uncompressed bundle.
pub(crate) struct BundleTable {
    rows: Vec<(String, Range<usize>)>,
    /// Where the header or the last entry ends.
    pub end: usize,
}

impl BundleTable {
    pub fn read(reader: &mut ByteReader<impl FnMut(usize, &mut [u8]) -> bool>) -> Result<Self> {
        let cut_short = || damaged("its table of entries is cut short");
        let count = reader.u64_at(BUNDLE_MAGIC.len()).ok_or_else(cut_short)?;
        if count > MAX_ENTRIES {
            return Err(damaged(format!("it claims {count} entries, over the limit of {MAX_ENTRIES}")));
        }
        let mut rows = Vec::new();
        // Each entry is its offset, its size and the length of its ID, 8 bytes each, and then the ID.
        let mut position = BUNDLE_MAGIC.len() + 8;
        for _ in 0..count {
            let [Some(offset), Some(size), Some(id_length)] =
                [0, 8, 16].map(|at| reader.u64_at(position + at))
            else {
                return Err(cut_short());
            };
            let mut id = vec![0; ObjectError::size_within("a bundle entry's ID", id_length, MAX_ID_BYTES)?];
            reader.fill(position + 24, &mut id).ok_or_else(cut_short)?;
            position += 24 + id.len();
            let end =
                ObjectError::size_within("the bundle", offset.saturating_add(size), MAX_CONTAINER_BYTES)?;
            rows.push((id.escape_ascii().to_string(), offset as usize..end));
        }
        let ends = rows.iter().filter(|(_, range)| !range.is_empty()).map(|(_, range)| range.end);
        Ok(Self { end: ends.fold(position, usize::max), rows })
    }
}

fn damaged(reason: impl ToString) -> ObjectError {
    ObjectError::damaged("offload bundle", reason)
}
