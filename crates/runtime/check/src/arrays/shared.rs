//! Works out where a kernel's `__shared__` variables lie. Debug information has their sizes, and no addresses.
//!
//! LLVM aligns each by its size, and places the most aligned and largest first. The variables that a kernel may use
//! include some that were optimised away, so this tries every choice of them. It declines unless exactly one layout
//! has the kernel's size.

use super::Array;

/// With more candidates than this, only all of them together are tried.
const MAX_CHOICES: usize = 12;
const MAX_ALIGNMENT: u64 = 16;

#[derive(Clone)]
pub struct SharedVariable {
    pub name: String,
    /// Sorts as its symbol does.
    pub symbol: String,
    pub bytes: u64,
    pub alignment: u64,
}

pub fn shared_arrays(mut candidates: Vec<SharedVariable>, lds_bytes: u64) -> Vec<Array> {
    candidates.retain(|variable| (1..=lds_bytes).contains(&variable.bytes));
    for variable in &mut candidates {
        variable.alignment = variable.alignment.max(variable.bytes.next_power_of_two().min(MAX_ALIGNMENT));
    }
    candidates.sort_by(|a, b| (b.alignment, b.bytes, &a.symbol).cmp(&(a.alignment, a.bytes, &b.symbol)));
    candidates.dedup_by(|a, b| a.symbol == b.symbol);
    let choices = if candidates.len() > MAX_CHOICES { 1 } else { 1u32 << candidates.len() };
    let layouts = (0..choices).map(|left_out| {
        let is_chosen = |index: usize| index >= MAX_CHOICES || left_out >> index & 1 == 0;
        lay_out(
            candidates.iter().enumerate().filter(|(index, _)| is_chosen(*index)).map(|(_, it)| it).collect(),
        )
    });
    // Dynamic shared memory is aligned, and the padding before it counts as static.
    let fits = |layout: &Vec<Array>| {
        let end = layout.last().map_or(0, |last| last.bounds.end);
        (0..=MAX_ALIGNMENT.ilog2()).any(|shift| end.next_multiple_of(1 << shift) == lds_bytes)
    };
    let mut fitting = layouts.filter(fits);
    let first = fitting.next().unwrap_or_default();
    // Layouts that differ only in small variables at the end agree on the rest.
    fitting.fold(first, |agreed, other| agreed.into_iter().filter(|array| other.contains(array)).collect())
}

/// Each step places the first variable that needs the least padding.
fn lay_out(mut left: Vec<&SharedVariable>) -> Vec<Array> {
    let mut placed = Vec::new();
    let mut end = 0u64;
    while let Some(index) = (0..left.len()).min_by_key(|&index| end.next_multiple_of(left[index].alignment)) {
        let variable = left.remove(index);
        let start = end.next_multiple_of(variable.alignment);
        end = start + variable.bytes;
        placed.push(Array { name: variable.name.clone(), bounds: start..end });
    }
    placed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn laid_out(variables: &[(&str, u64)], lds_bytes: u64) -> Vec<(String, u64)> {
        let variable = |&(name, bytes): &(&str, u64)| SharedVariable {
            name: name.into(),
            symbol: name.into(),
            bytes,
            alignment: 1,
        };
        let arrays = shared_arrays(variables.iter().map(variable).collect(), lds_bytes);
        arrays.into_iter().map(|array| (array.name, array.bounds.start)).collect()
    }

    #[test]
    fn small_variables_fill_the_gaps_between_large_ones() {
        let found = laid_out(&[("flag", 4), ("small", 64), ("large", 100), ("unused", 5000)], 176);
        assert_eq!(found, [("large".into(), 0), ("small".into(), 112)]);
    }

    #[test]
    fn a_size_that_has_two_explanations_or_none_is_declined() {
        assert_eq!(laid_out(&[("one", 256), ("other", 256)], 256), []);
        assert_eq!(laid_out(&[("one", 256), ("other", 512)], 1024), []);
    }
}
