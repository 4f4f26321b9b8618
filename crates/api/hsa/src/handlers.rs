//! The program's callbacks for changes of a signal and for memory faults.

use std::sync::Arc;

use coxa_host::sync::Lock;
use coxa_hsa_abi::{Event, EventHandler, Status, event_type, fault_reason};

use crate::agents::Agent;
use crate::caller::required;
use crate::signals::Signal;
use crate::thread::LazyThread;
use crate::waiting::{Condition, wait_for, wake_all};

/// Gets the signal's value and the caller's data. Returns whether to go on watching.
type SignalHandler = unsafe extern "C" fn(i64, u64) -> bool;

struct Watch {
    signal: Arc<Signal>,
    condition: Condition,
    handler: SignalHandler,
    data: u64,
}

static WATCHES: Lock<Vec<Watch>> = Lock::new(Vec::new());
/// There is one, because HSA promises that signal handlers run one at a time.
static HANDLER_THREAD: LazyThread = LazyThread::new("coxa-hsa-signals", run_signal_handlers);
/// Each with the caller's data.
static EVENT_HANDLERS: Lock<Vec<(EventHandler, u64)>> = Lock::new(Vec::new());

fn run_signal_handlers() {
    while let Some((watch, value)) = wait_for(None, take_ready_watch) {
        // SAFETY: the program gave this function for these arguments.
        if unsafe { (watch.handler)(value, watch.data) } {
            WATCHES.lock().push(watch);
        }
    }
}

/// The first watch whose condition holds, and the value for which it does.
fn take_ready_watch() -> Option<(Watch, i64)> {
    let mut watches = WATCHES.lock();
    let mut values = watches.iter().map(|watch| watch.signal.load()).enumerate();
    let (index, value) = values.find(|&(index, value)| watches[index].condition.holds(value))?;
    Some((watches.remove(index), value))
}

/// Calls every event handler, and says whether one of them dealt with the fault.
pub fn report_memory_fault(agent: Agent) -> bool {
    let event = Event {
        kind: event_type::GPU_MEMORY_FAULT_EVENT,
        agent: agent.handle(),
        address: 0,
        reasons: fault_reason::IMPRECISE,
    };
    let handlers = EVENT_HANDLERS.lock().clone();
    let mut is_handled = false;
    for (handler, data) in handlers {
        // SAFETY: the program gave this function for these arguments.
        is_handled |= unsafe { handler(&event, data) } == Status::SUCCESS;
    }
    is_handled
}

api! {
    #[support(Full)]
    fn hsa_amd_signal_async_handler(
        signal: u64, condition: u32, operand: i64, handler: Option<SignalHandler>, data: u64,
    ) {
        let watch = Watch {
            signal: Signal::get(signal)?,
            condition: Condition::new(condition, operand)?,
            handler: required(handler)?,
            data,
        };
        HANDLER_THREAD.start()?;
        WATCHES.lock().push(watch);
        wake_all();
        Ok(())
    }

    #[support(Note("a memory fault is reported as imprecise, with no address"))]
    fn hsa_amd_register_system_event_handler(handler: Option<EventHandler>, data: u64) {
        let handler = required(handler)?;
        EVENT_HANDLERS.lock().push((handler, data));
        Ok(())
    }
}
