//! Code for one set of argument values. A model's layers, or a solver's steps, launch a kernel again and again with the
//! same sizes, strides and flags. As constants, those decide branches, trip counts and masks.
//!
//! Launches are in one *class* if they have the same grid, and the same value in each dword that the kernel reads, apart
//! from pointers that are not null. A class gets its own code when it has run for as long as that costs.

use std::hash::{BuildHasher, Hash};
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use coxa_compile::cpu::{Cpu, KnownArgument, KnownLaunch, StripWidth};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::code::KernelCode;
use super::tiering::TieredKernel;
use super::variant::{Choice, Variant};

const MAX_CLASSES: usize = 12;
const CANDIDATES: usize = 32;
/// Launches are told apart only once the kernel has run for this long, so a short one pays nothing for it.
const WARM_UP: Duration = Duration::from_millis(2);
/// A class is kept from this launch of it on, so that arguments which never repeat take no place.
const REPEATS: u64 = 3;
/// Where Linux puts the heap and mappings. A wrong guess at what is a pointer costs only speed.
const POINTER_HIGH_HALVES: RangeInclusive<u32> = 0x5500..=0x7fff;

#[derive(Default)]
pub(super) struct Classes {
    nanoseconds: AtomicU64,
    /// The hashes of recent launches' arguments, each with the number of its launches in the low byte.
    candidates: [AtomicU64; CANDIDATES],
    kept: [OnceLock<Box<Class>>; MAX_CLASSES],
}

#[derive(Default)]
pub(super) struct Class {
    launch: KnownLaunch,
    nanoseconds: AtomicU64,
    /// The [`coxa_host::fork::generation`] in which a thread set about compiling it.
    compiling_in: AtomicU32,
    code: OnceLock<KernelCode>,
}

impl Class {
    pub fn code(&self) -> Option<&KernelCode> {
        self.code.get()
    }
}

impl Classes {
    pub fn claims(&self) -> impl Iterator<Item = &AtomicU32> {
        self.kept.iter().filter_map(OnceLock::get).map(|class| &class.compiling_in)
    }

    /// Counts a launch, and returns whether such launches have been seen often enough.
    fn repeats(&self, launch: impl Hash) -> bool {
        let hash = FxBuildHasher.hash_one(launch);
        let candidate = &self.candidates[hash as usize % CANDIDATES];
        let known = candidate.load(Relaxed);
        let count = if known >> 8 == hash >> 8 { (known & 0xff).min(REPEATS) + 1 } else { 1 };
        candidate.store(hash & !0xff | count, Relaxed);
        count >= REPEATS
    }
}

fn known_arguments(offsets: &[u32], arguments: &[u8]) -> SmallVec<[KnownArgument; 64]> {
    let dword =
        |offset: u32| arguments.get(offset as usize..)?.first_chunk().copied().map(u32::from_le_bytes);
    let is_pointer = |offset: u32| dword(offset | 4).is_some_and(|high| POINTER_HIGH_HALVES.contains(&high));
    let known = |&offset: &u32| match is_pointer(offset) {
        true => offset.is_multiple_of(8).then_some((offset, None)),
        false => Some((offset, Some(dword(offset)?))),
    };
    offsets.iter().filter_map(known).collect()
}

impl TieredKernel {
    /// `None` until the launch's variant has its final width, and has run such launches for a while.
    pub(super) fn class_of<'k>(&self, choice: &Choice<'k>) -> Option<&'k Class> {
        let variant = self.variant(choice);
        let classes = &variant.classes;
        (!choice.facts.shape.grid.contains(&0)).then_some(())?;
        let is_forced = self.tiering.config.is_always_bespoke;
        (is_forced || Duration::from_nanos(classes.nanoseconds.load(Relaxed)) >= WARM_UP).then_some(())?;
        let first = variant.first_compiled()?;
        let arguments = known_arguments(&first.metadata.argument_dwords, choice.facts.arguments);
        let counts = choice.facts.shape.blocks();
        let mut kept = classes.kept.iter().map_while(OnceLock::get);
        if let Some(class) =
            kept.find(|class| class.launch.counts == counts && class.launch.arguments == *arguments)
        {
            return Some(class);
        }
        let place = classes.kept.iter().find(|place| place.get().is_none())?;
        (is_forced || classes.repeats((&arguments, counts))).then_some(())?;
        let class =
            Class { launch: KnownLaunch { arguments: arguments.to_vec(), counts }, ..Class::default() };
        let backend = self.backend_for_class(variant, &class)?;
        let cached = match is_forced {
            true => Some(self.translation.cached_or_compile(&backend).expect("its first code compiled")),
            false => self.translation.cached(&backend),
        };
        if let Some(Ok(code)) = cached.map(KernelCode::load) {
            _ = class.code.set(code);
        }
        place.set(class.into()).ok().and_then(|()| place.get()).map(|class| &**class)
    }

    /// Counts time `spent` in a variant's fastest code, by a launch of this class.
    pub(super) fn charge_class(
        self: &Arc<Self>,
        choice: &Choice<'_>,
        class: Option<&Class>,
        spent: Duration,
    ) {
        let variant = self.variant(choice);
        let Some(first) = variant
            .first_compiled()
            .filter(|first| variant.tuning.is_over(first) && !first.metadata.argument_dwords.is_empty())
        else {
            return;
        };
        let nanoseconds = class.map_or(&variant.classes.nanoseconds, |class| &class.nanoseconds);
        let price = if class.is_some() { first.metadata.price } else { WARM_UP };
        if Duration::from_nanos(nanoseconds.load(Relaxed)) < price {
            nanoseconds.fetch_add(spent.as_nanos() as u64, Relaxed);
        } else if let Some(class) = class.filter(|class| class.code().is_none() && self.can_compile()) {
            self.start(&class.compiling_in, choice, Self::compile_class);
        }
    }

    /// After a failure the claim stays, so there is no second attempt.
    fn compile_class<'k>(&'k self, choice: &Choice<'k>) {
        if let Some(class) = self.class_of(choice)
            && let Some(backend) = self.backend_for_class(self.variant(choice), class)
            && let Ok(code) = self.translation.cached_or_compile(&backend).and_then(KernelCode::load)
        {
            _ = class.code.set(code);
        }
    }

    fn backend_for_class(&self, variant: &Variant, class: &Class) -> Option<Cpu> {
        let lanes = variant.tuning.champion(variant.first_compiled()?).metadata.layout.lanes;
        Some(self.backend_for(variant, StripWidth::Lanes(lanes)).knowing(class.launch.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launches_differ_by_every_dword_that_is_read_except_a_pointers() {
        let known = |pointer: u64, [count, unread]: [u32; 2]| {
            let arguments =
                [&pointer.to_le_bytes()[..], &count.to_le_bytes(), &unread.to_le_bytes()].concat();
            known_arguments(&[0, 4, 8], &arguments).to_vec()
        };
        assert_eq!(known(0x7f00_0000_1000, [5, 1]), [(0, None), (8, Some(5))]);
        assert_eq!(known(0x7f11_0000_2000, [5, 2]), [(0, None), (8, Some(5))]);
        assert_eq!(known(0, [6, 1]), [(0, Some(0)), (4, Some(0)), (8, Some(6))]);
    }

    #[test]
    fn only_arguments_that_repeat_are_kept() {
        let classes = Classes::default();
        assert!(!(0..1000).any(|step| classes.repeats(step)));
        assert_eq!([(); 4].map(|()| classes.repeats("same")), [false, false, true, true]);
    }
}
