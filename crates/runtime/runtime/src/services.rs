//! What the host does for running kernels: printf, assert and malloc.

mod buffered;
mod format;
mod heap;
mod hostcall;
mod messages;
mod output;

use coxa_object::{ArgumentKind, Hidden};

use self::buffered::PrintfBuffer;
use self::heap::Heap;
pub(crate) use self::hostcall::READY_STACK_OFFSET;
use self::hostcall::{HostcallBuffer, Payload};
use self::messages::Messages;
use crate::diagnostics::print_warning;
use crate::{Allocation, Context, ErrorCode, Function, Launch, Lock, MemoryKind, Queue, Result, memory};

const CALL_HOST_FUNCTION: u32 = 1;
const PRINTF: u32 = 2;
const DEVICE_MEMORY: u32 = 3;

/// One for each device. Each part is made when the first kernel that uses it is launched.
#[derive(Default)]
pub(crate) struct Services {
    hostcalls: Lock<Hostcalls>,
    printf_buffer: Lock<Option<PrintfBuffer>>,
    pub heap: Heap,
}

#[derive(Default)]
struct Hostcalls {
    buffer: Option<HostcallBuffer>,
    messages: Messages,
}

impl Services {
    /// The value of the hostcall buffer, printf buffer or heap argument. It is asked for at every launch.
    pub fn argument(&self, function: &Function, hidden: Hidden) -> Result<u64> {
        let context = function.context();
        match hidden {
            Hidden::Heap => self.heap.state_address(context),
            Hidden::PrintfBuffer => {
                let mut slot = self.printf_buffer.lock();
                let buffer = get_or_make(&mut slot, || PrintfBuffer::new(context))?;
                buffer.learn_formats(function.module().object().printf_formats());
                Ok(buffer.address())
            }
            _ => {
                Ok(get_or_make(&mut self.hostcalls.lock().buffer, || HostcallBuffer::new(context))?.address())
            }
        }
    }

    /// Serves a chain of hostcalls, or with `None` all that are on the ready stack.
    pub fn serve(&self, context: &'static Context, chain: Option<u64>) {
        let Hostcalls { buffer: Some(buffer), messages } = &mut *self.hostcalls.lock() else { return };
        buffer.serve_ready(chain, |service, lanes| {
            match service {
                PRINTF => messages.receive(lanes),
                DEVICE_MEMORY => self.heap.serve(context, lanes),
                CALL_HOST_FUNCTION => lanes.for_each(call_host_function),
                _ => print_warning(format_args!(
                    "a kernel asked for hostcall service {service}, which Coxa lacks"
                )),
            };
        });
    }

    /// Gives `launch` to `queue`, and prints what it left in the printf buffer.
    pub fn run(&self, launch: &Launch, queue: &dyn Queue) -> Result<()> {
        let arguments = &launch.function().kernel().arguments;
        let outcome = if arguments.iter().any(|each| each.kind == ArgumentKind::Hidden(Hidden::PrintfBuffer))
        {
            self.printf_buffer.lock().as_mut().map(PrintfBuffer::kernel_started);
            let outcome = queue.launch(launch).and_then(|()| queue.finish());
            self.printf_buffer.lock().as_mut().map(PrintfBuffer::kernel_ended);
            outcome
        } else {
            queue.launch(launch)
        };
        // An assertion is a message and then a trap like any other.
        outcome
            .map_err(|error| if self.take_assertion() { error.with_code(ErrorCode::Assert) } else { error })
    }

    pub fn take_assertion(&self) -> bool {
        self.hostcalls.lock().messages.take_assertion()
    }

    /// The device is idle, and all its memory is about to be freed.
    pub fn reset(&self) {
        *self.hostcalls.lock() = Hostcalls::default();
        *self.printf_buffer.lock() = None;
        self.heap.forget();
    }
}

/// The first word is the function. It gets the other seven, and its two results are the reply.
fn call_host_function(payload: &mut Payload) {
    type HostFunction = unsafe extern "C" fn(results: *mut u64, arguments: *const u64);
    let mut results = [0; 2];
    // SAFETY: the program put the address of such a function there, as it would for any host callback.
    unsafe {
        if let Some(function) = std::mem::transmute::<u64, Option<HostFunction>>(payload[0]) {
            function(results.as_mut_ptr(), payload[1..].as_ptr());
        }
    }
    payload[..2].copy_from_slice(&results);
}

fn get_or_make<T>(slot: &mut Option<T>, make: impl FnOnce() -> Result<T>) -> Result<&mut T> {
    match slot {
        Some(value) => Ok(value),
        None => Ok(slot.insert(make()?)),
    }
}

/// Memory that the runtime knows of, so that a reset frees it and a diagnosis can name it.
fn allocate(
    context: &'static Context,
    kind: MemoryKind,
    bytes: u64,
    purpose: &'static str,
) -> Result<std::sync::Arc<Allocation>> {
    memory::allocate_internal(context, kind, bytes, purpose).map_err(|error| error.about(purpose))
}
