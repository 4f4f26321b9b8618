//! Times a kernel's compiled code against code with strips of other widths, and keeps the fastest.
//!
//! All give the same results. A *rival* is compiled only when the kernel has run for several times what that costs. Then
//! chunks of workgroups go to one side or the other at random, and neighbouring chunks of like launches are compared.
//! The outcome replaces the kernel's entry in the cache, so later runs start with it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use coxa_compile::Result;
use coxa_compile::cpu::{Cpu, MAX_RIVALS, StripWidth};
use coxa_workgroup::YIELD_COUNTER_STEP;

use super::code::KernelCode;
use super::tiering::TieredKernel;
use super::variant::{Choice, Variant};

/// A rival is compiled when the kernel has run for this many times the price since the last one.
const PATIENCE: u32 = 3;
/// A rival must take at most this much of the champion's time.
const MARGIN: f32 = 0.97;

#[derive(Default)]
pub(super) struct Tuning {
    rivals: [OnceLock<Result<KernelCode>>; MAX_RIVALS],
    /// How many rivals have had their trial.
    judged: AtomicUsize,
    /// Zero for the variant's first code, or else one more than a rival's index.
    champion: AtomicUsize,
    /// The time that the kernel has run since the last trial.
    nanoseconds: AtomicU64,
    /// The [`coxa_host::fork::generation`] in which a thread is compiling the next rival.
    pub compiling_in: AtomicU32,
    is_on_trial: AtomicBool,
    tosses: AtomicU32,
    /// It is never waited for, because in a forked child its holder may be gone.
    trial: Mutex<Trial>,
}

/// How one chunk of a launch went.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub spent: Duration,
    pub workgroups: u64,
    /// The number of workgroups in the launch. Only launches of one size are compared.
    pub total: u64,
}

#[derive(Default)]
struct Trial {
    /// The latest sample that has no partner, and whether it is the rival's.
    unpaired: Option<(Sample, bool)>,
    /// For each pair, the rival's time over the champion's.
    ratios: Vec<f32>,
}

impl Trial {
    /// Returns whether the rival wins, once that is clear. The closer the two are, the more pairs it takes.
    fn add(&mut self, sample: Sample, is_rival: bool) -> Option<bool> {
        let (other, _) = self
            .unpaired
            .replace((sample, is_rival))
            .filter(|&(other, was_rival)| was_rival != is_rival && other.total == sample.total)?;
        self.unpaired = None;
        let [own, others] = [sample, other].map(|it| it.spent.as_secs_f32().max(1e-9) / it.workgroups as f32);
        self.ratios.push(if is_rival { own / others } else { others / own });
        self.ratios.sort_unstable_by(f32::total_cmp);
        let count = self.ratios.len();
        let (low, high) = match count {
            ..3 => return None,
            3..12 => (self.ratios[0] / 1.5, self.ratios[count - 1] * 1.5),
            12..64 => (self.ratios[count / 5], self.ratios[count - 1 - count / 5]),
            _ => return Some(self.ratios[count / 2] < MARGIN),
        };
        (high < MARGIN || low > 1.0).then_some(high < MARGIN)
    }
}

impl Tuning {
    /// The fastest code so far, of which `first` was the first.
    pub fn champion<'k>(&'k self, first: &'k KernelCode) -> &'k KernelCode {
        self.champion.load(Acquire).checked_sub(1).and_then(|index| self.rival(index)).unwrap_or(first)
    }

    /// The code for the next chunk.
    pub fn contender<'k>(&'k self, champion: &'k KernelCode) -> &'k KernelCode {
        if !self.is_on_trial.load(Acquire) {
            return champion;
        }
        // Launches often differ in a cycle, which strict turns could fall in step with.
        let toss = self.tosses.fetch_add(YIELD_COUNTER_STEP, Relaxed);
        self.rival(self.judged.load(Acquire)).filter(|_| toss >> 31 == 1).unwrap_or(champion)
    }

    /// Whether every rival has had its trial.
    pub fn is_over(&self, first: &KernelCode) -> bool {
        self.judged.load(Acquire) == first.metadata.rivals.len()
    }

    fn rival(&self, index: usize) -> Option<&KernelCode> {
        self.rivals.get(index)?.get()?.as_ref().ok()
    }
}

impl TieredKernel {
    /// Learns from a chunk that ran `code` to its end.
    pub(super) fn tune(self: &Arc<Self>, choice: &Choice<'_>, code: &KernelCode, sample: Sample) {
        let variant = self.variant(choice);
        let tuning = &variant.tuning;
        let judged = tuning.judged.load(Acquire);
        let Some(first) = variant.first_compiled().filter(|first| judged < first.metadata.rivals.len())
        else {
            return;
        };
        if !tuning.is_on_trial.load(Acquire) {
            let spent = tuning.nanoseconds.fetch_add(sample.spent.as_nanos() as u64, Relaxed);
            if Duration::from_nanos(spent) > first.metadata.price * PATIENCE && self.can_compile() {
                self.start(&tuning.compiling_in, choice, Self::compile_rival);
            }
            return;
        }
        let Ok(mut trial) = tuning.trial.try_lock() else { return };
        let is_rival = tuning.rival(judged).is_some_and(|rival| std::ptr::eq(rival, code));
        let is_current =
            tuning.judged.load(Acquire) == judged && (is_rival || std::ptr::eq(tuning.champion(first), code));
        if is_current && let Some(wins) = trial.add(sample, is_rival) {
            *trial = Trial::default();
            self.end_trial(variant, first, wins);
        }
    }

    fn compile_rival<'k>(&'k self, choice: &Choice<'k>) {
        let variant = self.variant(choice);
        let tuning = &variant.tuning;
        let index = tuning.judged.load(Acquire);
        let Some(first) = variant.first_compiled() else { return };
        let Some(&lanes) = first.metadata.rivals.get(index) else { return };
        let backend = self.backend_for(variant, StripWidth::Lanes(lanes));
        match tuning.rivals[index]
            .get_or_init(|| KernelCode::load(self.translation.cached_or_compile(&backend)?))
        {
            Ok(_) => tuning.is_on_trial.store(true, Release),
            Err(_) => self.end_trial(variant, first, false),
        }
    }

    fn end_trial(&self, variant: &Variant, first: &KernelCode, rival_wins: bool) {
        let tuning = &variant.tuning;
        let judged = tuning.judged.load(Acquire);
        let rival = self.backend_for(variant, StripWidth::Lanes(first.metadata.rivals[judged]));
        let usual = self.backend_for(variant, self.tiering.config.strip_width);
        if let Some(mut entry) = self.translation.cached(if rival_wins { &rival } else { &usual }) {
            entry.metadata.rivals = first.metadata.rivals[judged + 1..].to_vec();
            self.translation.replace(&usual, &entry);
        }
        self.translation.discard(&rival);
        if rival_wins {
            tuning.champion.store(judged + 1, Release);
        }
        tuning.nanoseconds.store(0, Relaxed);
        tuning.is_on_trial.store(false, Release);
        tuning.judged.store(judged + 1, Release);
        tuning.compiling_in.store(0, Release);
    }

    pub(super) fn backend_for(&self, variant: &Variant, strip_width: StripWidth) -> Cpu {
        self.tiering.backend.specialized(variant.specialization).with_width(strip_width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict on a rival whose chunks take these times, where the champion's take 100, and the pairs that it took.
    fn verdict(times: impl IntoIterator<Item = u64>) -> Option<(bool, usize)> {
        let sample = |micros| Sample { spent: Duration::from_micros(micros), workgroups: 1, total: 8 };
        let mut trial = Trial::default();
        (1..).zip(times).find_map(|(pairs, time)| {
            assert_eq!(trial.add(sample(100), false), None);
            Some((trial.add(sample(time), true)?, pairs))
        })
    }

    #[test]
    fn a_clear_difference_takes_few_pairs() {
        assert_eq!(verdict([40; 99]), Some((true, 3)));
        assert_eq!(verdict([400; 99]), Some((false, 3)));
        assert_eq!(verdict([85; 99]), Some((true, 12)));
    }

    #[test]
    fn noise_does_not_unseat_the_champion() {
        assert_eq!(verdict([70, 100, 130].into_iter().cycle()), Some((false, 64)));
    }

    #[test]
    fn a_cold_first_chunk_does_not_decide() {
        assert_eq!(verdict([900].into_iter().chain([80; 99])), Some((true, 12)));
    }

    #[test]
    fn launches_of_different_sizes_are_not_compared() {
        let mut trial = Trial::default();
        for total in 0..200 {
            let sample = Sample { spent: Duration::from_micros(1 + total % 2 * 99), workgroups: 1, total };
            assert_eq!(trial.add(sample, total % 2 == 0), None);
        }
    }
}
