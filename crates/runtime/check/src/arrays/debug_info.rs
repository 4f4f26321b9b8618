//! Reads each function's variables from a code object's DWARF. What it cannot read is left out.

use std::ops::Range;

use coxa_isa::Decoder;
use coxa_object::CodeObject;
use gimli::{
    AttributeValue, DwAt, EndianSlice, LittleEndian, Operation, UnitOffset, UnitRef, constants as dw,
};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;

use super::shared::SharedVariable;
use super::{Array, arrange};

type Bytes<'o> = EndianSlice<'o, LittleEndian>;
type Entry<'u, 'o> = gimli::DebuggingInformationEntry<'u, 'u, Bytes<'o>>;

/// The longest chain of types or origins that is followed.
const MAX_DEPTH: usize = 64;
/// A prologue that realigns the stack does so within this many instructions.
const PROLOGUE_INSTRUCTIONS: usize = 16;

#[derive(Default)]
pub struct DebugInfo {
    /// By address.
    functions: Vec<Function>,
    /// The variables outside functions that may be `__shared__`.
    pub shared: Vec<SharedVariable>,
}

#[derive(Default)]
pub struct Function {
    addresses: Range<u64>,
    pub is_optimized: bool,
    /// From the stack pointer that it is called with.
    pub locals: Vec<Array>,
    /// With those of the functions that are inlined in it.
    pub shared: Vec<SharedVariable>,
}

impl DebugInfo {
    pub fn is_in(object: &CodeObject) -> bool {
        object::File::parse(object.bytes()).is_ok_and(|file| file.section_by_name(".debug_info").is_some())
    }

    pub fn of(object: &CodeObject) -> Self {
        let mut info = Self::default();
        let Ok(file) = object::File::parse(object.bytes()) else { return info };
        let section = |id: gimli::SectionId| {
            let data = file.section_by_name(id.name()).and_then(|section| section.data().ok());
            Ok::<_, gimli::Error>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
        };
        let Ok(dwarf) = gimli::Dwarf::load(section) else { return info };
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            _ = dwarf.unit(header).and_then(|unit| info.add_unit(Unit(unit.unit_ref(&dwarf))));
        }
        for function in &mut info.functions {
            let locals = std::mem::take(&mut function.locals);
            if !locals.is_empty() && !realigns_stack(object, function.addresses.start) {
                function.locals = arrange(locals);
            }
        }
        info.functions.sort_by_key(|function| function.addresses.start);
        info
    }

    pub fn function_at(&self, address: u64) -> Option<&Function> {
        let following = self.functions.partition_point(|function| function.addresses.start <= address);
        self.functions[..following].last().filter(|function| function.addresses.contains(&address))
    }

    fn add_unit(&mut self, unit: Unit<'_, '_>) -> gimli::Result<()> {
        // The functions around the present entry, each with its depth, and its index if it has code.
        let mut open: Vec<(isize, UnitOffset, Option<usize>)> = Vec::new();
        let mut statics = FxHashMap::<UnitOffset, Vec<SharedVariable>>::default();
        let mut uses = Vec::new();
        let (mut entries, mut depth) = (unit.0.entries(), 0);
        while let Some((step, entry)) = entries.next_dfs()? {
            depth += step;
            open.truncate(open.partition_point(|&(outer, ..)| outer < depth));
            match (entry.tag(), open.last().copied()) {
                (dw::DW_TAG_subprogram, _) => {
                    let index = unit.0.die_ranges(entry)?.next()?.map(|range| {
                        let marks = [dw::DW_AT_call_all_calls, dw::DW_AT_GNU_all_call_sites];
                        // Only optimised code describes its calls, and only from DWARF 5 on is it sure to.
                        let is_optimized = unit.0.header.version() < 5
                            || marks.iter().any(|&it| unit.own(entry, it).is_some());
                        self.functions.push(Function {
                            addresses: range.begin..range.end,
                            is_optimized,
                            ..Function::default()
                        });
                        self.functions.len() - 1
                    });
                    uses.extend(
                        index
                            .map(|index| [(index, Some(entry.offset())), (index, unit.origin(entry))])
                            .into_iter()
                            .flatten(),
                    );
                    open.push((depth, entry.offset(), index));
                }
                (dw::DW_TAG_inlined_subroutine, Some((.., Some(index)))) => {
                    uses.push((index, unit.origin(entry)))
                }
                (dw::DW_TAG_variable | dw::DW_TAG_formal_parameter, function) => {
                    let scope = function.map(|(_, offset, _)| offset);
                    if let Some((.., Some(index))) = function {
                        self.functions[index].locals.extend(unit.local(entry));
                    }
                    let list = scope.map_or(&mut self.shared, |scope| statics.entry(scope).or_default());
                    list.extend(unit.shared(entry, scope));
                }
                _ => {}
            }
        }
        uses.sort_unstable();
        uses.dedup();
        for (index, origin) in uses {
            self.functions[index]
                .shared
                .extend(origin.and_then(|origin| statics.get(&origin)).into_iter().flatten().cloned());
        }
        Ok(())
    }
}

/// Its frame then starts at a place that the stack pointer does not give.
fn realigns_stack(object: &CodeObject, start: u64) -> bool {
    let Some(kernel) = object.kernels().first() else { return true };
    let decoder = Decoder::new(object.target(), kernel.descriptor.wave_size());
    let mut address = start;
    let prologue = std::iter::from_fn(|| {
        let instruction = decoder.decode(object.code_at(address)?).ok()?;
        address += u64::from(instruction.size);
        Some(decoder.print(&instruction))
    });
    object.kernels().iter().all(|kernel| kernel.entry != start)
        && prologue.take(PROLOGUE_INSTRUCTIONS).any(|text| text.starts_with("s_and_b32 s33,"))
}

#[derive(Clone, Copy)]
struct Unit<'u, 'o>(UnitRef<'u, Bytes<'o>>);

impl<'u, 'o> Unit<'u, 'o> {
    fn own(self, entry: &Entry<'_, 'o>, name: DwAt) -> Option<AttributeValue<Bytes<'o>>> {
        entry.attr_value(name).ok()?
    }

    fn origin(self, entry: &Entry<'_, 'o>) -> Option<UnitOffset> {
        let value =
            self.own(entry, dw::DW_AT_abstract_origin).or_else(|| self.own(entry, dw::DW_AT_specification));
        if let AttributeValue::UnitRef(offset) = value? { Some(offset) } else { None }
    }

    /// Its own attribute, or that of the entry which it is an instance of.
    fn attribute(self, entry: &Entry<'_, 'o>, name: DwAt) -> Option<AttributeValue<Bytes<'o>>> {
        self.own(entry, name).or_else(|| self.own(&self.0.entry(self.origin(entry)?).ok()?, name))
    }

    fn text(self, entry: &Entry<'_, 'o>, name: DwAt) -> Option<String> {
        Some(self.0.attr_string(self.attribute(entry, name)?).ok()?.to_string_lossy().into_owned())
    }

    /// The size of an entry's type.
    fn bytes(self, entry: &Entry<'_, 'o>, depth: usize) -> Option<u64> {
        let AttributeValue::UnitRef(offset) =
            self.attribute(entry, dw::DW_AT_type).filter(|_| depth < MAX_DEPTH)?
        else {
            return None;
        };
        let ty = self.0.unit.entry(offset).ok()?;
        match ty.tag() {
            _ if number(self.own(&ty, dw::DW_AT_byte_size)).is_some() => {
                number(self.own(&ty, dw::DW_AT_byte_size))
            }
            dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => Some(8),
            dw::DW_TAG_typedef
            | dw::DW_TAG_const_type
            | dw::DW_TAG_volatile_type
            | dw::DW_TAG_restrict_type => self.bytes(&ty, depth + 1),
            dw::DW_TAG_array_type => {
                let mut bytes = self.bytes(&ty, depth + 1)?;
                let mut tree = self.0.entries_tree(Some(offset)).ok()?;
                let mut dimensions = tree.root().ok()?.children();
                while let Some(dimension) = dimensions.next().ok()? {
                    bytes = bytes.checked_mul(number(self.own(dimension.entry(), dw::DW_AT_count))?)?;
                }
                Some(bytes)
            }
            _ => None,
        }
    }

    /// A variable that lies whole in the frame.
    fn local(self, entry: &Entry<'_, 'o>) -> Option<Array> {
        let expression = match self.own(entry, dw::DW_AT_location)? {
            AttributeValue::Exprloc(expression) => expression,
            list => self.0.attr_locations(list).ok()??.next().ok()??.data,
        };
        let mut operations = expression.operations(self.0.encoding());
        let operations: Vec<_> =
            std::iter::from_fn(|| operations.next().transpose()).take(5).collect::<Result<_, _>>().ok()?;
        // The last three name the address space.
        let ([Operation::FrameOffset { offset }]
        | [
            Operation::FrameOffset { offset },
            Operation::UnsignedConstant { .. },
            Operation::Swap,
            Operation::Deref { space: true, .. },
        ]) = operations[..]
        else {
            return None;
        };
        let start = u64::from(u32::try_from(offset).ok()?);
        let bytes = self.bytes(entry, 0).filter(|&bytes| (1..=u32::MAX.into()).contains(&bytes))?;
        Some(Array { name: self.text(entry, dw::DW_AT_name)?, bounds: start..start + bytes })
    }

    /// A variable that has no address. `scope` is its function.
    fn shared(self, entry: &Entry<'_, 'o>, scope: Option<UnitOffset>) -> Option<SharedVariable> {
        let has = |name: DwAt| self.own(entry, name).is_some();
        let is_elsewhere =
            [dw::DW_AT_location, dw::DW_AT_const_value, dw::DW_AT_declaration, dw::DW_AT_abstract_origin]
                .into_iter()
                .any(has);
        let name = self
            .text(entry, dw::DW_AT_name)
            .filter(|_| entry.tag() == dw::DW_TAG_variable && !is_elsewhere)?;
        let symbol = match scope {
            Some(scope) => {
                let function =
                    self.text(&self.0.unit.entry(scope).ok()?, dw::DW_AT_linkage_name).unwrap_or_default();
                format!("_ZZ{}E{}{name}{:x}", function.trim_start_matches("_Z"), name.len(), entry.offset().0)
            }
            None => self.text(entry, dw::DW_AT_linkage_name).unwrap_or_else(|| name.clone()),
        };
        let alignment =
            number(self.own(entry, dw::DW_AT_alignment)).filter(|it| it.is_power_of_two() && *it <= 1 << 16);
        Some(SharedVariable { name, symbol, bytes: self.bytes(entry, 0)?, alignment: alignment.unwrap_or(1) })
    }
}

fn number(value: Option<AttributeValue<Bytes<'_>>>) -> Option<u64> {
    value?.udata_value()
}
