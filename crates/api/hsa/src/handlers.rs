//! Functions of the program's that run when a signal changes or a kernel faults.

use std::sync::Arc;

use coxa_hsa_abi::{Event, EventHandler, Status};
use coxa_runtime::{Lock, spawn};

use crate::agents::Agent;
use crate::caller::required;
use crate::signals::Signal;
use crate::waiting::{Condition, wait_for, wake_all};

/// Returns whether to go on watching.
type SignalHandler = unsafe extern "C" fn(i64, u64) -> bool;

struct Watch {
    signal: Arc<Signal>,
    condition: Condition,
    handler: SignalHandler,
    data: u64,
}

static WATCHES: Lock<Vec<Watch>> = Lock::new(Vec::new());
static IS_WATCHING: Lock<bool> = Lock::new(false);
static FAULT_HANDLERS: Lock<Vec<(EventHandler, u64)>> = Lock::new(Vec::new());

/// HSA promises that handlers run one at a time.
fn watch() {
    let take_ready = || {
        let mut watches = WATCHES.lock();
        let mut values = watches.iter().map(|watch| watch.signal.load()).enumerate();
        let (index, value) = values.find(|&(index, value)| watches[index].condition.holds(value))?;
        Some((watches.remove(index), value))
    };
    while let Some((watch, value)) = wait_for(None, take_ready) {
        // SAFETY: the program gave this function for these arguments.
        if unsafe { (watch.handler)(value, watch.data) } {
            WATCHES.lock().push(watch);
        }
    }
}

/// Says whether a handler took it.
pub fn tell_of_memory_fault(agent: Agent) -> bool {
    const IMPRECISE: u32 = 1 << 5;
    let event = Event { agent: agent.handle(), reasons: IMPRECISE, ..Event::default() };
    let handlers = FAULT_HANDLERS.lock().clone();
    // SAFETY: the program gave each function for these arguments.
    let takes = |&(handler, data): &(EventHandler, u64)| unsafe { handler(&event, data) } == Status::SUCCESS;
    handlers.into_iter().filter(takes).count() > 0
}

api! {
    fn hsa_amd_signal_async_handler(signal: u64, kind: u32, operand: i64, handler: Option<SignalHandler>, data: u64) {
        let (signal, condition, handler) = (Signal::get(signal)?, Condition::new(kind, operand)?, required(handler)?);
        let mut is_watching = IS_WATCHING.lock();
        if !*is_watching {
            spawn("coxa-hsa-signals", watch)?;
            *is_watching = true;
        }
        WATCHES.lock().push(Watch { signal, condition, handler, data });
        wake_all();
        Ok(())
    }

    fn hsa_amd_register_system_event_handler(handler: Option<EventHandler>, data: u64) {
        required(handler).map(|handler| FAULT_HANDLERS.lock().push((handler, data)))
    }
}
