//! Decides when a kernel gets better code, and makes it in the background. Each tier is bought with the time that the
//! kernel has spent in slower code, so that making code never costs much more than running it has.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use coxa_compile::llvm::Llc;
use coxa_compile::{Error, LiftError, Survey};
use coxa_host::{fork, spawn};

use super::baseline::{Baseline, HOT_RUNS};
use super::code::KernelCode;
use super::tiering::{COMPILER_STACK_BYTES, TieredKernel};
use super::variant::{Choice, Variant};

/// Work starts when slower code has taken this fraction of its price. That is less than all of it because a kernel
/// that has run so long mostly goes on.
const PAYBACK_DIVISOR: u32 = 2;

/// A launch's first workgroups are slow for reasons that pass, so a forecast counts for at most this many times what
/// has been measured.
const MAX_FORECAST: u64 = 8;

/// Guesses at the prices, in the time of one core.
const LLVM_START_UP: Duration = Duration::from_millis(40);
const COMPILING_A_VALUE: Duration = Duration::from_micros(60);
const OPTIMIZING_A_VALUE: Duration = Duration::from_micros(10);
const COMPILING_A_STEP: Duration = Duration::from_micros(400);

/// A region is bought on the way to the whole kernel if it is this many times cheaper.
const REGION_DISCOUNT: u32 = 8;

/// Leaves out of the time that has just `passed` what this thread spent waiting for a core. A busy machine would
/// otherwise compile more.
pub(super) fn on_a_core(passed: Duration) -> Duration {
    thread_local!(static LAST_READING: Cell<Duration> = const { Cell::new(Duration::ZERO) });
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the result goes to a local.
    if unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) } != 0 {
        return passed;
    }
    let reading = Duration::new(time.tv_sec as u64, time.tv_nsec as u32);
    passed.min(reading.saturating_sub(LAST_READING.replace(reading)))
}

impl TieredKernel {
    fn price_of(&self, variant: &Variant, values: u32) -> Duration {
        let guess = || self.savings.declined_price().max(LLVM_START_UP + COMPILING_A_VALUE * values);
        variant.price.get().copied().unwrap_or_else(guess)
    }

    /// `None` for a kernel that cannot be one function.
    fn values(&self) -> Option<u32> {
        match self.baseline() {
            Some(baseline) if baseline.calls_through_pointers && self.may_borrow_functions() => None,
            Some(baseline) => baseline.joined_values.map(|values| values as u32),
            None => Some((self.translation.kernel().code_size / Survey::BYTES_PER_VALUE).min(1 << 20) as u32),
        }
    }

    /// Counts time `spent` in a launch, and starts to make better code if that and the time `expected` for the rest of
    /// the launch make it worth while. While that is under way, returns how long it should take.
    pub(super) fn charge(
        self: &Arc<Self>,
        choice: &Choice<'_>,
        spent: Duration,
        expected: Duration,
    ) -> Option<Duration> {
        let variant = self.variant(choice);
        if self.engine.is_none() || variant.is_final() {
            return None;
        }
        variant.slow_nanoseconds.fetch_add(spent.as_nanos() as u64, Relaxed);
        variant.expected_nanoseconds.store(expected.as_nanos() as u64, Relaxed);
        let values = self.values()?;
        if !self.can_compile() {
            if self.compiles()
                && self.affords(variant, self.price_of(variant, values))
                && let Err(missing) = Llc::find()
            {
                self.warn_of_interpreting(&missing.into());
            }
            if self.baseline().is_some() && self.optimized.get().is_none() {
                self.savings.add(&self.translation, spent);
                // It is only about twice as fast.
                if self.affords(variant, OPTIMIZING_A_VALUE * values * PAYBACK_DIVISOR) {
                    self.start(&self.promoting_in, choice, |kernel, _| kernel.optimize());
                }
            }
            return None;
        }
        if variant.is_being_compiled() {
            return Some(self.price_of(variant, values));
        }
        // This comes first, since it may read an earlier run's price.
        self.savings.add(&self.translation, spent);
        let price = self.price_of(variant, values);
        (self.affords(variant, price) && self.start(&variant.compiling_in, choice, Self::compile_variant))
            .then_some(price)
    }

    fn affords(&self, variant: &Variant, price: Duration) -> bool {
        let spent = variant.slow_nanoseconds.load(Relaxed);
        let expected = variant.expected_nanoseconds.load(Relaxed).min(spent * MAX_FORECAST);
        Duration::from_nanos(spent + expected) + self.savings.inherited() >= price / PAYBACK_DIVISOR
    }

    /// Counts time `spent` in the baseline tier, by a workgroup that has run for `age`.
    pub(super) fn charge_baseline(
        self: &Arc<Self>,
        choice: &Choice<'_>,
        baseline: &Baseline,
        spent: Duration,
        age: Duration,
    ) {
        let Some((paid, steps)) = baseline.charge(spent) else { return };
        if !self.can_compile() || self.lacks_regions.load(Relaxed) {
            return;
        }
        let price = LLVM_START_UP + COMPILING_A_STEP * steps as u32;
        let variant = self.variant(choice);
        let has_failed = variant.compiled.get().is_some_and(Result::is_err);
        let whole_price = self.values().filter(|_| !has_failed).map(|values| self.price_of(variant, values));
        let is_stepping_stone = whole_price.is_none_or(|whole| whole > price * REGION_DISCOUNT);
        // A workgroup that is under way cannot use the whole kernel's code.
        let is_long = age >= price;
        if paid >= price && (is_stepping_stone || is_long) {
            self.start(&self.promoting_in, choice, |kernel, _| kernel.compile_region());
        }
    }

    /// Does `work` on a new thread, unless `claim` shows that one has it. Says whether it is under way. If there is no
    /// room for it, a kernel that goes on running asks again.
    pub(super) fn start(
        self: &Arc<Self>,
        claim: &AtomicU32,
        choice: &Choice<'_>,
        work: for<'k> fn(&'k Self, &Choice<'k>),
    ) -> bool {
        let generation = fork::generation();
        if claim.load(Relaxed) == generation {
            return true;
        }
        if !self.tiering.compilers.try_acquire() {
            return false;
        }
        if claim.swap(generation, Relaxed) == generation {
            self.tiering.compilers.release();
            return true;
        }
        let is_own = |variant: &Variant| {
            [&variant.compiling_in, &variant.tuning.compiling_in]
                .into_iter()
                .chain(variant.classes.claims())
                .any(|own| std::ptr::eq(own, claim))
        };
        let is_disjoint = choice.disjoint_pointers.is_some_and(is_own);
        let work = self.with_launch(choice.facts, move |kernel, choice| {
            // The allocations may have changed since the launch looked at them.
            choice.settle(is_disjoint);
            work(kernel, choice);
            kernel.tiering.compilers.release();
        });
        let Err(error) = spawn("coxa-compiler", COMPILER_STACK_BYTES, work) else { return true };
        self.warn_of_interpreting(&Error::Llvm(format!("no thread could be started: {error}")));
        self.tiering.compilers.release();
        claim.store(0, Relaxed);
        false
    }

    fn compile_variant<'k>(&'k self, choice: &Choice<'k>) {
        let Some(variant) = self.take_over_claim(choice) else { return };
        self.savings.withdraw(&self.translation);
        // The first guess at the price can be several times too low.
        let affords = |price| {
            let goes_ahead = variant.price.set(price).is_err() || self.affords(variant, price);
            if goes_ahead {
                self.savings.spend();
            }
            goes_ahead
        };
        let code = self.compile(variant, &affords);
        if matches!(code, Err(Error::Declined)) {
            self.savings.restore(&self.translation, variant.price.get().copied().unwrap_or_default());
            return variant.compiling_in.store(0, Relaxed);
        }
        let failure =
            code.as_ref().err().filter(|_| self.compiled_code(&self.variants.generic).is_none()).cloned();
        _ = variant.compiled.set(code);
        match failure {
            None | Some(Error::Lift(LiftError::TooLargeToJoin)) => {}
            Some(cause) => {
                self.warn_of_interpreting(&cause);
                self.optimize();
            }
        }
    }

    /// The variant to compile. If the launch did not know its pointers, it has claimed the one for any, and may turn out
    /// to need the other.
    fn take_over_claim<'k>(&'k self, choice: &Choice<'k>) -> Option<&'k Variant> {
        let claimed = choice.settled()?;
        if choice.disjoint_pointers.is_none() || self.pointers.get().is_some() {
            return Some(claimed);
        }
        let pointers = self.translation.pointers().unwrap_or_default();
        let needed = choice.for_pointers(self.are_disjoint(choice, &pointers));
        let is_claimed = std::ptr::eq(needed, claimed);
        let is_free =
            !is_claimed && needed.compiling_in.swap(fork::generation(), Relaxed) != fork::generation();
        _ = self.pointers.set(pointers);
        if !is_claimed {
            needed.slow_nanoseconds.fetch_add(claimed.slow_nanoseconds.swap(0, Relaxed), Relaxed);
            needed.expected_nanoseconds.store(claimed.expected_nanoseconds.swap(0, Relaxed), Relaxed);
            claimed.compiling_in.store(0, Relaxed);
        }
        (is_claimed || is_free).then_some(needed)
    }

    fn optimize(&self) {
        if self.baseline().is_some()
            && let Err(cause @ Error::Internal(_)) =
                self.optimized.get_or_init(|| KernelCode::optimized(&self.translation))
        {
            self.warn_of_interpreting(cause);
        }
    }

    fn compile_region(&self) {
        let outcome =
            self.baseline().map(|baseline| baseline.compile_region(&self.tiering.backend, HOT_RUNS));
        if let Some(Err(cause)) = outcome {
            self.lacks_regions.store(true, Relaxed);
            self.warn_of_interpreting(&cause);
        }
        self.promoting_in.store(0, Relaxed);
    }
}
