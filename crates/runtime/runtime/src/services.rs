//! What the host does for running kernels: printf, assert and malloc.

mod buffered;
mod format;
mod heap;
mod hostcall;
mod messages;
mod output;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use coxa_host::sync::{RankedLock, rank};
use coxa_object::{ArgumentKind, Hidden};

use self::buffered::PrintfBuffer;
use self::heap::Heap;
pub(crate) use self::hostcall::READY_STACK_OFFSET;
use self::hostcall::{HostcallBuffer, Payload};
use self::messages::Messages;
use crate::diagnostics::print_warning;
use crate::{Allocation, Context, ErrorCode, Function, Launch, MemoryKind, Queue, Result, memory};

// The device library's numbers for the hostcall services.
const CALL_HOST_FUNCTION: u32 = 1;
const PRINTF: u32 = 2;
const DEVICE_MEMORY: u32 = 3;

/// One for each device. Each part is made when the first kernel that uses it is launched.
#[derive(Default)]
pub(crate) struct Services {
    /// Held while a part is made. That can run queued kernels, which need the parts' own locks.
    setup: RankedLock<rank::ServiceSetup, ()>,
    hostcalls: RankedLock<rank::Hostcalls, Option<Hostcalls>>,
    /// One for each size that has been used, since queued launches and graphs hold their addresses.
    printf_buffers: RankedLock<rank::Resource, Vec<PrintfBuffer>>,
    pub heap: Heap,
    /// Under no lock, because a device reads it in whichever call first meets the kernel's trap.
    assertion_failed: AtomicBool,
}

struct Hostcalls {
    buffer: HostcallBuffer,
    messages: Messages,
}

impl Services {
    pub fn heap_address(&self, context: &'static Context) -> Result<u64> {
        self.find_or_make(|| self.heap.state_address(), || self.heap.create(context))
    }

    pub fn hostcall_buffer_address(&self, context: &'static Context) -> Result<u64> {
        let find = || self.hostcalls.lock().as_ref().map(|hostcalls| hostcalls.buffer.address());
        self.find_or_make(find, || {
            let hostcalls =
                Hostcalls { buffer: HostcallBuffer::new(context)?, messages: Messages::default() };
            Ok(self.hostcalls.lock().insert(hostcalls).buffer.address())
        })
    }

    /// Also teaches the buffer the formats of the function's module.
    pub fn prepare_printf_buffer(&self, function: &Function) -> Result<u64> {
        let prepare = |buffer: &mut PrintfBuffer| {
            buffer.learn_formats(function.module().object().printf_formats());
            buffer.address()
        };
        let capacity = function.context().preferences().printf_bytes;
        let find = || self.printf_buffers.lock().iter_mut().find(|it| it.capacity == capacity).map(prepare);
        self.find_or_make(find, || {
            let mut buffer = PrintfBuffer::new(function.context(), capacity)?;
            let address = prepare(&mut buffer);
            let mut buffers = self.printf_buffers.lock();
            // Every buffer hears of each kernel's end, also of those that started before it was made.
            buffer.running_kernels = buffers.first().map_or(0, |earlier| earlier.running_kernels);
            buffers.push(buffer);
            Ok(address)
        })
    }

    fn find_or_make(
        &self,
        find: impl Fn() -> Option<u64>,
        make: impl FnOnce() -> Result<u64>,
    ) -> Result<u64> {
        if let Some(address) = find() {
            return Ok(address);
        }
        let _setup = self.setup.lock();
        find().map_or_else(make, Ok)
    }

    /// Serves a chain of hostcalls, or with `None` all that are on the ready stack.
    pub fn serve(&self, context: &'static Context, chain: Option<u64>) {
        let Some(Hostcalls { buffer, messages }) = &mut *self.hostcalls.lock() else { return };
        buffer.serve_ready(chain, |service, lanes| match service {
            PRINTF => {
                messages.receive(lanes);
                if messages.take_assertion() {
                    self.assertion_failed.store(true, SeqCst);
                }
            }
            DEVICE_MEMORY => self.heap.serve(context, lanes),
            CALL_HOST_FUNCTION => lanes.for_each(call_host_function),
            _ => {
                print_warning(format_args!("a kernel asked for hostcall service {service}, which Coxa lacks"))
            }
        });
    }

    /// Gives `launch` to `queue`, and prints what it left in the printf buffer.
    pub fn run(&self, launch: &Launch, queue: &dyn Queue) -> Result<()> {
        let mut arguments = launch.function().kernel().arguments.iter();
        let outcome = if arguments.any(|each| each.kind == ArgumentKind::Hidden(Hidden::PrintfBuffer)) {
            self.printf_buffers.lock().iter_mut().for_each(PrintfBuffer::kernel_started);
            let outcome = queue.launch(launch).and_then(|()| queue.finish());
            self.printf_buffers.lock().iter_mut().for_each(PrintfBuffer::kernel_ended);
            outcome
        } else {
            queue.launch(launch)
        };
        // A failed assertion prints a message and then traps, so only the message tells it from another trap.
        outcome
            .map_err(|error| if self.take_assertion() { error.with_code(ErrorCode::Assert) } else { error })
    }

    pub fn take_assertion(&self) -> bool {
        self.assertion_failed.swap(false, SeqCst)
    }

    /// Forgets every part. The device is idle, and all its memory is about to be freed.
    pub fn reset(&self) {
        let _setup = self.setup.lock();
        *self.hostcalls.lock() = None;
        self.printf_buffers.lock().clear();
        self.heap.forget();
        self.assertion_failed.store(false, SeqCst);
    }
}

/// The payload's first word is the function. It gets the other seven, and its two results are the reply.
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

/// The memory goes in the runtime's table, so that a reset frees it and an error message can name it.
fn allocate(
    context: &'static Context,
    kind: MemoryKind,
    bytes: u64,
    purpose: &'static str,
) -> Result<std::sync::Arc<Allocation>> {
    memory::allocate_internal(context, kind, bytes, purpose).map_err(|error| error.about(purpose))
}
