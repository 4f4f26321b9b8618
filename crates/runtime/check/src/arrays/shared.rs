//! Works out where a kernel's `__shared__` variables lie. Debug information has their sizes, and no addresses.
//!
//! LLVM places the most aligned and largest first, and aligns all that have over 8 bytes to at least 16. Smaller ones
//! fill gaps, and move nothing. A variable that was optimised away looks like a shared one, so this tries every choice
//! of them. It gives the arrays on which all the layouts of the kernel's size agree.
//!
//! What a function that is not inlined uses may come before all else. So no array is given if any of that can be there.

use super::Array;

/// With more candidates than this, the largest are all taken to be there.
const MAX_CHOICES: usize = 12;
const MIN_ALIGNMENT: u64 = 16;

#[derive(Clone)]
pub struct SharedVariable {
    pub name: String,
    /// Sorts as its symbol does.
    pub symbol: String,
    pub bytes: u64,
    pub alignment: u64,
}

/// `of_callees` has those of the `candidates` that a callee may use, and is `None` if there is no function to call.
pub fn shared_arrays(
    candidates: Vec<SharedVariable>,
    of_callees: Option<&[SharedVariable]>,
    lds_bytes: u64,
) -> Vec<Array> {
    let (mut large, small): (Vec<_>, Vec<_>) = candidates
        .into_iter()
        .filter(|it| it.bytes <= lds_bytes)
        .partition(|it| it.bytes > MIN_ALIGNMENT / 2);
    // The padding before dynamic shared memory counts as static.
    let most_left =
        small.iter().filter(|_| of_callees.is_none()).map(|it| it.bytes).sum::<u64>() + MIN_ALIGNMENT;
    large.iter_mut().for_each(|variable| variable.alignment = variable.alignment.max(MIN_ALIGNMENT));
    large.sort_by(|a, b| (b.alignment, b.bytes, &a.symbol).cmp(&(a.alignment, a.bytes, &b.symbol)));
    large.dedup_by(|a, b| a.symbol == b.symbol);
    let layout = |left_out: u64| {
        let is_chosen = |index: usize| {
            left_out.checked_shr((large.len() - 1 - index) as u32).is_none_or(|it| it & 1 == 0)
        };
        lay_out((0..large.len()).filter(|&index| is_chosen(index)).map(|index| &large[index]).collect())
    };
    let fits = |layout: &Vec<Array>| {
        lds_bytes
            .checked_sub(layout.last().map_or(0, |last| last.bounds.end))
            .is_some_and(|left| left < most_left)
    };
    let is_of_callee = |array: &Array| {
        of_callees
            .into_iter()
            .flatten()
            .any(|it| it.name == array.name && it.bytes == array.bounds.end - array.bounds.start)
    };
    let fitting = (0..1 << large.len().min(MAX_CHOICES)).map(layout).filter(fits);
    fitting
        .map(|layout| if layout.iter().any(is_of_callee) { Vec::new() } else { layout })
        .reduce(|agreed, other| agreed.into_iter().filter(|array| other.contains(array)).collect())
        .unwrap_or_default()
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
        let arrays = shared_arrays(variables.iter().map(variable).collect(), None, lds_bytes);
        arrays.into_iter().map(|array| (array.name, array.bounds.start)).collect()
    }

    #[test]
    fn the_largest_array_comes_first() {
        let found = laid_out(&[("flag", 4), ("small", 64), ("large", 100), ("unused", 5000)], 176);
        assert_eq!(found, [("large".into(), 0), ("small".into(), 112)]);
    }

    #[test]
    fn a_size_that_has_two_explanations_or_none_is_declined() {
        assert_eq!(laid_out(&[("one", 256), ("other", 256)], 256), []);
        assert_eq!(laid_out(&[("one", 256), ("other", 512)], 1024), []);
    }
}
