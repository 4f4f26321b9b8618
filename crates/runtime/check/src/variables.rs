//! The bounds of the variables in a code object's image.
//!
//! A base pointer says little here, since compilers fold offsets into it: `b[i - 4]` can start from inside `a`.
//! So only two rules are checked. No access may touch padding, and lanes that share a pointer stay in one variable.

use std::ops::Range;

use coxa_object::{CodeObject, Symbol};
use coxa_runtime::display_name;
use coxa_workgroup::{Request, lanes_of};

use crate::regions::describe_position;

/// The compiler adds such a variable to identify each source file. No kernel touches it.
const UNIT_ID_PREFIX: &str = "__hip_cuid_";

pub struct Variable {
    name: String,
    bounds: Range<u64>,
    /// The end of the padding that is known to follow it.
    padded_end: u64,
}

impl Variable {
    fn holds(&self, address: u64, bytes: u64) -> bool {
        self.bounds.contains(&address) && bytes <= self.bounds.end - address
    }

    /// Says where an access lies.
    pub fn describe_position(&self, address: u64, bytes: u64) -> String {
        let name =
            format!("the {}-byte variable {}", self.bounds.end - self.bounds.start, display_name(&self.name));
        describe_position(&name, &self.bounds, address, bytes)
    }
}

/// In order of address, with no overlaps.
#[derive(Default)]
pub struct Variables(Vec<Variable>);

impl Variables {
    pub fn of(object: &CodeObject, image_base: u64) -> Self {
        let locals = object.local_variables();
        let mut symbols: Vec<&Symbol> = object.variables().iter().chain(locals.unwrap_or_default()).collect();
        symbols.retain(|symbol| symbol.size > 0);
        symbols.sort_by_key(|symbol| symbol.address);
        let mut all: Vec<Variable> = Vec::new();
        for symbol in symbols {
            let start = image_base + symbol.address;
            let end = start + symbol.size;
            let is_unit_id = symbol.name.starts_with(UNIT_ID_PREFIX);
            // A gap may not be padding: constants need not have symbols, and a stripped file has no local ones.
            let has_known_gap = locals.is_some() && !object.is_read_only(symbol.address);
            match all.last_mut() {
                Some(last) if start < last.bounds.end => {
                    last.bounds.end = last.bounds.end.max(end);
                    last.padded_end = last.bounds.end;
                    continue;
                }
                Some(last) if has_known_gap && is_alignment(last.padded_end - image_base..symbol.address) => {
                    last.padded_end = if is_unit_id { end } else { start };
                }
                _ => {}
            }
            if !is_unit_id {
                all.push(Variable { name: symbol.name.clone(), bounds: start..end, padded_end: end });
            }
        }
        Self(all)
    }

    /// The variable that holds an address, itself or in its padding.
    fn at(&self, address: u64) -> Option<&Variable> {
        let following = self.0.partition_point(|variable| variable.bounds.start <= address);
        self.0[..following].last().filter(|variable| address < variable.padded_end)
    }

    /// The bounds of the variable at an address, or those of the stretch between variables that holds it.
    pub fn extent(&self, address: u64) -> Range<u64> {
        let following = self.0.partition_point(|variable| variable.bounds.start <= address);
        match self.0[..following].last() {
            Some(variable) if address < variable.padded_end => variable.bounds.clone(),
            before => {
                before.map_or(0, |it| it.padded_end)
                    ..self.0.get(following).map_or(u64::MAX, |it| it.bounds.start)
            }
        }
    }

    /// Those of `lanes` that leave their variable, and the variable that the first of them leaves.
    /// `pointer` is the base of every lane's address, if they share one.
    pub fn strays(
        &self,
        request: &Request,
        lanes: u64,
        bytes: u64,
        pointer: Option<u64>,
    ) -> Option<(u64, &Variable)> {
        let address = |lane: usize| request.addresses[lane];
        let outside = |variable: &Variable| {
            let strays = lanes_of(lanes).filter(|&lane| !variable.holds(address(lane), bytes));
            strays.fold(0u64, |mask, lane| mask | 1 << lane)
        };
        if self.at(address(lanes_of(lanes).next()?)).is_some_and(|first| outside(first) == 0) {
            return None;
        }
        let mut touched = lanes_of(lanes).filter_map(|lane| Some((lane, self.at(address(lane))?)));
        match pointer {
            Some(pointer) => {
                let distance = |variable: &&Variable| variable.bounds.start.abs_diff(pointer);
                let home = touched.map(|(_, variable)| variable).min_by_key(distance)?;
                Some((outside(home), home))
            }
            None => {
                let (lane, left) = touched.find(|&(lane, variable)| !variable.holds(address(lane), bytes))?;
                Some((1 << lane, left))
            }
        }
    }
}

/// Whether the gap can be alignment padding: rounding its start up to some power of two gives its end.
fn is_alignment(gap: Range<u64>) -> bool {
    const MAX_ALIGNMENT: u64 = 256;
    gap.end
        .checked_sub(gap.start)
        .is_some_and(|bytes| bytes < 1 << (gap.end | MAX_ALIGNMENT).trailing_zeros())
}
