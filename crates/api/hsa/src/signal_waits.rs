//! The calls that wait for signals: one, any of several, or all of them.

use std::sync::Arc;

use crate::agents::Agent;
use crate::caller::{read_list, write, write_list};
use crate::entry::Shown;
use crate::error::Result;
use crate::handles::Handles;
use crate::signals::Signal;
use crate::waiting::{Condition, wait_for};

static GROUPS: Handles<Arc<[Arc<Signal>]>> = Handles::new("signal group", |handle| {
    error!(ERROR_INVALID_SIGNAL_GROUP, "{handle:#x} is not a signal group")
});

/// Which signal of a list met its condition. The default, for a timeout or an error, is none of them.
#[repr(transparent)]
pub struct SignalIndex(u32);

impl Default for SignalIndex {
    fn default() -> Self {
        Self(u32::MAX)
    }
}

impl Shown for SignalIndex {
    fn show(&self) -> String {
        self.0.show()
    }
}

/// A signal's place in the caller's list, with what it is waited for.
struct Awaited(usize, Arc<Signal>, Condition);

impl Awaited {
    /// Null signals are left out.
    fn list(signals: &[u64], kinds: u64, operands: u64) -> Result<Vec<Self>> {
        let count = signals.len() as u32;
        let conditions = read_list(kinds, count)?.into_iter().zip(read_list(operands, count)?);
        let entries = signals.iter().zip(conditions).enumerate().filter(|(_, (signal, _))| **signal != 0);
        entries
            .map(|(index, (&signal, (kind, operand)))| {
                Ok(Self(index, Signal::get(signal)?, Condition::new(kind, operand)?))
            })
            .collect()
    }

    fn met(&self) -> Option<i64> {
        Some(self.1.load()).filter(|&value| self.2.holds(value))
    }
}

/// Gives the place and value of the first signal to meet its condition.
fn wait_any(all: &[Awaited], timeout: Option<u64>) -> Result<Option<(usize, i64)>> {
    ensure!(!all.is_empty(), ERROR_INVALID_ARGUMENT, "there is no signal to wait for");
    let found = wait_for(timeout, || all.iter().find_map(|each| Some((each, each.met()?))));
    Ok(found.map(|(Awaited(index, signal, _), value)| (*index, signal.seen_by_host(value))))
}

api! {
    #[support(Full)]
    fn hsa_signal_wait_relaxed | hsa_signal_wait_scacquire | hsa_signal_wait_acquire(
        signal: u64, condition: u32, operand: i64, timeout: u64, _wait_hint: u32,
    ) -> i64 {
        let awaited = Awaited(0, Signal::get(signal)?, Condition::new(condition, operand)?);
        let value = wait_for(Some(timeout), || awaited.met()).unwrap_or_else(|| awaited.1.load());
        Ok(awaited.1.seen_by_host(value))
    }

    #[support(Full)]
    fn hsa_amd_signal_wait_any(
        count: u32, signals: u64, conditions: u64, operands: u64, timeout: u64, _wait_hint: u32,
        optional_result: u64,
    ) -> SignalIndex {
        let all = Awaited::list(&read_list(signals, count)?, conditions, operands)?;
        let Some((index, value)) = wait_any(&all, Some(timeout))? else { return Ok(SignalIndex::default()) };
        if optional_result != 0 {
            write(optional_result, value)?;
        }
        Ok(SignalIndex(index as u32))
    }

    // Each signal counts once it has met its condition, whatever it does later.
    #[support(Full)]
    fn hsa_amd_signal_wait_all(
        count: u32, signals: u64, conditions: u64, operands: u64, timeout: u64, _wait_hint: u32,
        optional_result: u64,
    ) -> SignalIndex {
        let all = Awaited::list(&read_list(signals, count)?, conditions, operands)?;
        let mut values = vec![0; count as usize];
        let mut pending: Vec<&Awaited> = all.iter().collect();
        let poll = || {
            pending.retain(|each| each.met().map(|value| values[each.0] = value).is_none());
            pending.is_empty().then_some(())
        };
        if wait_for(Some(timeout), poll).is_none() {
            return Ok(SignalIndex::default());
        }
        all.iter().for_each(|each| each.1.seen_by_host(()));
        if optional_result != 0 {
            write_list(optional_result, &values)?;
        }
        Ok(SignalIndex(0))
    }

    #[support(Full)]
    fn hsa_signal_group_create(count: u32, signals: u64, agent_count: u32, agents: u64, result: u64) {
        ensure!(count > 0 && agent_count > 0, ERROR_INVALID_ARGUMENT, "a group needs a signal and a consumer");
        Agent::check_list(agents, agent_count)?;
        GROUPS.insert_for_caller(Signal::get_list(signals, count)?.into(), result)
    }

    #[support(Full)]
    fn hsa_signal_group_destroy(group: u64) {
        GROUPS.remove(group).map(drop)
    }

    #[support(Full)]
    fn hsa_signal_group_wait_any_relaxed | hsa_signal_group_wait_any_scacquire(
        group: u64, conditions: u64, operands: u64, _wait_hint: u32, signal_result: u64, value_result: u64,
    ) {
        let signals: Vec<u64> = GROUPS.get(group)?.iter().map(|signal| signal.handle()).collect();
        let (index, value) = wait_any(&Awaited::list(&signals, conditions, operands)?, None)?.unwrap_or_default();
        write(signal_result, signals[index])?;
        write(value_result, value)
    }
}
