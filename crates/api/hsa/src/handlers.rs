//! The program's callbacks for changes of a signal and for memory faults.

use std::sync::Arc;

use coxa_host::sync::Lock;
use coxa_hsa_abi::{Event, EventHandler, Status, condition, event_type, fault_reason};

use crate::agents::Agent;
use crate::caller::required;
use crate::error::Result;
use crate::signals::Signal;
use crate::strict;
use crate::thread::LazyThread;
use crate::waiting::{Condition, wait_for, wake_all};

/// Gets the signal's value and the caller's data. Returns whether to go on watching.
type SignalHandler = unsafe extern "C" fn(i64, u64) -> bool;

/// Gets the caller's data.
type AsyncFunction = unsafe extern "C" fn(u64);

enum Handler {
    Signal(SignalHandler),
    Once(AsyncFunction),
}

struct Watch {
    signal: Arc<Signal>,
    condition: Condition,
    handler: Handler,
    data: u64,
}

static WATCHES: Lock<Vec<Watch>> = Lock::new(Vec::new());
/// There is one, because HSA promises that signal handlers run one at a time.
static HANDLER_THREAD: LazyThread = LazyThread::new("coxa-hsa-signals", run_signal_handlers);
/// Each with the caller's data.
static EVENT_HANDLERS: Lock<Vec<(EventHandler, u64)>> = Lock::new(Vec::new());

fn run_signal_handlers() {
    while let Some((watch, value)) = wait_for(None, take_ready_watch) {
        let value = watch.signal.seen_by_host(value);
        match watch.handler {
            // SAFETY: the program gave this function for these arguments.
            Handler::Signal(handler) if unsafe { handler(value, watch.data) } => WATCHES.lock().push(watch),
            Handler::Signal(_) => {}
            // SAFETY: as above.
            Handler::Once(function) => unsafe { function(watch.data) },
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

fn watch(watch: Watch) -> Result {
    HANDLER_THREAD.start()?;
    WATCHES.lock().push(watch);
    wake_all();
    Ok(())
}

pub fn forget_all() {
    WATCHES.lock().clear();
    EVENT_HANDLERS.lock().clear();
}

/// Calls every event handler, and says whether one of them dealt with the fault.
pub fn report_memory_fault(agent: Agent) -> bool {
    strict::evict_queues();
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
    if !is_handled && strict::is_on() {
        strict::end_process("no handler has taken the memory fault");
    }
    is_handled
}

api! {
    #[support(Full)]
    fn hsa_amd_signal_async_handler(
        signal: u64, condition: u32, operand: i64, handler: Option<SignalHandler>, data: u64,
    ) {
        let (signal, condition) = (Signal::get(signal)?, Condition::new(condition, operand)?);
        watch(Watch { signal, condition, handler: Handler::Signal(required(handler)?), data })
    }

    #[support(Full)]
    fn hsa_amd_async_function(function: Option<AsyncFunction>, data: u64) {
        let handler = Handler::Once(required(function)?);
        let signal = Signal::create(0)?;
        Signal::destroy(signal.handle())?;
        watch(Watch { signal, condition: Condition::new(condition::EQ, 0)?, handler, data })
    }

    #[support(Note("a memory fault is reported as imprecise, with no address"))]
    fn hsa_amd_register_system_event_handler(handler: Option<EventHandler>, data: u64) {
        let handler = required(handler)?;
        EVENT_HANDLERS.lock().push((handler, data));
        Ok(())
    }
}
