//! Reads a variable's type and place from its entry in DWARF.

use gimli::{
    AttributeValue, DwAt, EndianSlice, LittleEndian, Operation, UnitOffset, UnitRef, constants as dw,
};

use super::Array;
use super::shared::SharedVariable;

type Bytes<'o> = EndianSlice<'o, LittleEndian>;
type Entry<'u, 'o> = gimli::DebuggingInformationEntry<'u, 'u, Bytes<'o>>;

/// The longest chain of types that is followed, and the most that are looked at for one variable.
const MAX_DEPTH: usize = 64;
const MAX_TYPES: usize = 1024;
const MAX_ALIGNMENT: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub struct Unit<'u, 'o>(pub UnitRef<'u, Bytes<'o>>);

impl<'u, 'o> Unit<'u, 'o> {
    pub fn own(self, entry: &Entry<'_, 'o>, name: DwAt) -> Option<AttributeValue<Bytes<'o>>> {
        entry.attr_value(name).ok()?
    }

    pub fn origin(self, entry: &Entry<'_, 'o>) -> Option<UnitOffset> {
        let value =
            self.own(entry, dw::DW_AT_abstract_origin).or_else(|| self.own(entry, dw::DW_AT_specification));
        if let AttributeValue::UnitRef(offset) = value? { Some(offset) } else { None }
    }

    /// Its own attribute, or that of the entry which it is an instance of.
    fn attribute(self, entry: &Entry<'_, 'o>, name: DwAt) -> Option<AttributeValue<Bytes<'o>>> {
        self.own(entry, name).or_else(|| self.own(&self.0.entry(self.origin(entry)?).ok()?, name))
    }

    pub fn text(self, entry: &Entry<'_, 'o>, name: DwAt) -> Option<String> {
        Some(self.0.attr_string(self.attribute(entry, name)?).ok()?.to_string_lossy().into_owned())
    }

    fn type_of(self, entry: &Entry<'_, 'o>) -> Option<Entry<'u, 'o>> {
        let AttributeValue::UnitRef(offset) = self.attribute(entry, dw::DW_AT_type)? else { return None };
        self.0.unit.entry(offset).ok()
    }

    pub fn is_array(self, entry: &Entry<'_, 'o>) -> bool {
        let mut types = std::iter::successors(self.type_of(entry), |ty| self.type_of(ty)).take(MAX_DEPTH);
        types.find(|ty| !is_alias(ty)).is_some_and(|ty| ty.tag() == dw::DW_TAG_array_type)
    }

    /// The largest that a variable or any part of its type asks for, or that a vector in it has.
    fn alignment(self, variable: &Entry<'u, 'o>) -> Option<u64> {
        let (mut left, mut largest) = (vec![variable.clone()], 1);
        for _ in 0..MAX_TYPES {
            let Some(entry) = left.pop() else { return Some(largest) };
            largest = largest.max(number(self.own(&entry, dw::DW_AT_alignment)).unwrap_or(1));
            match entry.tag() {
                dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {}
                dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => {
                    let mut tree = self.0.entries_tree(Some(entry.offset())).ok()?;
                    let mut children = tree.root().ok()?.children();
                    while let Some(child) = children.next().ok()? {
                        if self.own(child.entry(), dw::DW_AT_data_member_location).is_some() {
                            left.push(self.0.unit.entry(child.entry().offset()).ok()?);
                        }
                    }
                }
                _ => {
                    let ty = self.type_of(&entry);
                    if ty.as_ref().is_some_and(|ty| self.own(ty, dw::DW_AT_GNU_vector).is_some()) {
                        largest = largest.max(self.bytes(&entry, 0)?);
                    }
                    left.extend(ty);
                }
            }
        }
        None
    }

    /// The size of an entry's type.
    fn bytes(self, entry: &Entry<'_, 'o>, depth: usize) -> Option<u64> {
        let ty = self.type_of(entry).filter(|_| depth < MAX_DEPTH)?;
        if let Some(bytes) = number(self.own(&ty, dw::DW_AT_byte_size)) {
            return Some(bytes);
        }
        match ty.tag() {
            dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => Some(8),
            _ if is_alias(&ty) => self.bytes(&ty, depth + 1),
            dw::DW_TAG_array_type => {
                let mut bytes = self.bytes(&ty, depth + 1)?;
                let mut tree = self.0.entries_tree(Some(ty.offset())).ok()?;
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
    pub fn local(self, entry: &Entry<'_, 'o>) -> Option<Array> {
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
    pub fn shared(self, entry: &Entry<'_, 'o>, scope: Option<UnitOffset>) -> Option<SharedVariable> {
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
                let scope = self.0.unit.entry(scope).ok()?;
                let function = self
                    .text(&scope, dw::DW_AT_linkage_name)
                    .or_else(|| self.text(&scope, dw::DW_AT_name))?;
                let function =
                    function.strip_prefix("_Z").map_or(format!("{}{function}", function.len()), String::from);
                format!("_ZZ{function}E{}{name}{:08x}", name.len(), entry.offset().0)
            }
            None => self.text(entry, dw::DW_AT_linkage_name).unwrap_or_else(|| name.clone()),
        };
        let alignment =
            self.alignment(&self.0.unit.entry(entry.offset()).ok()?)?.min(MAX_ALIGNMENT).next_power_of_two();
        Some(SharedVariable { name, symbol, bytes: self.bytes(entry, 0)?, alignment })
    }
}

fn is_alias(ty: &Entry<'_, '_>) -> bool {
    [dw::DW_TAG_typedef, dw::DW_TAG_const_type, dw::DW_TAG_volatile_type, dw::DW_TAG_restrict_type]
        .contains(&ty.tag())
}

fn number(value: Option<AttributeValue<Bytes<'_>>>) -> Option<u64> {
    value?.udata_value()
}
