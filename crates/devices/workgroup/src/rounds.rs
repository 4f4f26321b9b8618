//! The contract for code that runs a workgroup in *rounds*. A round takes a set of strips from one start, in order,
//! each to its next suspension. Sets are bit masks, so this is for workgroups of at most [`StripSets::MAX_STRIPS`].

use crate::{Context, state};

/// Runs a round, and then any further ones that it can tell are allowed. It records in [`StripSets`] where each strip
/// arrives, and returns [`state::YIELD`]. If a strip reaches [`state::STOPPED`] or above, it returns that state at once.
///
/// The first call for a workgroup has start 0 and all the strips. No other has start 0.
pub type RoundFn = unsafe extern "C" fn(context: *mut Context, start: u32, strips: u64) -> u32;

/// What [`Context::states`] points to under a [`RoundFn`]. All are empty between workgroups.
pub struct StripSets<'s>(pub &'s mut [u64]);

impl StripSets<'_> {
    pub const MAX_STRIPS: u32 = u64::BITS;
    /// The strips that have not ended.
    pub const LIVE: usize = 0;
    /// The strips that have yielded, and have not been resumed since.
    pub const YIELDED: usize = 1;

    /// The strips that are suspended at a start, and have not been let past it.
    pub const fn waiting_at(start: usize) -> usize {
        2 + start
    }

    /// Lets strips pass, and adds a round to `ready` for each start. Wave syncs come first, then yields, and barriers
    /// only when every strip is at one. Returns the class that it chose.
    pub fn release(&mut self, classes: &[u32], strips_per_wave: u32, ready: &mut Vec<(u32, u64)>) -> u32 {
        let wave = u64::MAX >> (u64::BITS - strips_per_wave);
        let mut held = 0;
        while self.0[Self::YIELDED] & !held != 0 {
            let strip = (self.0[Self::YIELDED] & !held).trailing_zeros();
            held |= wave << (strip - strip % strips_per_wave);
        }
        for (class, held) in [(state::WAVE_SYNC, held), (state::YIELD, 0), (state::BARRIER, 0)] {
            let sets = (0..classes.len() as u32).zip(classes).zip(&mut self.0[Self::waiting_at(0)..]);
            for ((start, _), strips) in
                sets.rev().filter(|((_, own), strips)| **own == class && **strips & !held != 0)
            {
                ready.push((start, *strips & !held));
                *strips &= held;
            }
            if !ready.is_empty() {
                return class;
            }
        }
        state::DONE
    }
}
