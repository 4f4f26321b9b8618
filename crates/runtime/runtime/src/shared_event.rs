//! The state of an event that several processes use: how often it was recorded, and how far that work is done.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crate::shared_file::{self, IpcHandle};
use crate::{Command, Result, Stream, ensure};

const MARK: u64 = u64::from_le_bytes(*b"an event");

#[repr(C)]
struct Counters {
    recorded: AtomicU64,
    done: AtomicU64,
    /// The process that recorded it last.
    recorder: AtomicU64,
}

pub(crate) struct SharedEvent {
    file: File,
    address: usize,
}

impl SharedEvent {
    pub fn create() -> Result<Arc<Self>> {
        let file = shared_file::create()?;
        file.set_len(size_of::<Counters>() as u64).map_err(shared_file::failure)?;
        Self::map(file)
    }

    pub fn open(handle: &IpcHandle) -> Result<Arc<Self>> {
        ensure!(handle[4] == MARK, InvalidValue, "the handle is not from hipIpcGetEventHandle");
        ensure!(
            handle[1] != std::process::id().into(),
            InvalidContext,
            "this process made the handle; use its event"
        );
        let file = shared_file::open(handle)?;
        let length = file.metadata().map_err(shared_file::failure)?.len();
        ensure!(length == size_of::<Counters>() as u64, InvalidValue, "the handle is damaged");
        Self::map(file)
    }

    fn map(file: File) -> Result<Arc<Self>> {
        let (length, access) = (size_of::<Counters>(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let address = unsafe {
            libc::mmap(std::ptr::null_mut(), length, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        if address == libc::MAP_FAILED {
            return Err(shared_file::failure(std::io::Error::last_os_error()));
        }
        Ok(Arc::new(Self { file, address: address as usize }))
    }

    pub fn ipc_handle(&self) -> Result<IpcHandle> {
        shared_file::ipc_handle(&self.file, [MARK, 0, 0, 0])
    }

    /// Counts a recording, which is done when the stream comes to this point.
    pub fn record(self: &Arc<Self>, stream: &Arc<Stream>) -> Result<()> {
        self.counters().recorder.store(std::process::id().into(), SeqCst);
        let (event, number) = (self.clone(), self.counters().recorded.fetch_add(1, SeqCst) + 1);
        let finish = move |_| {
            event.counters().done.fetch_max(number, SeqCst);
            Ok(())
        };
        stream
            .submit(Command::Host(Arc::new(finish)))
            .inspect_err(|_| _ = self.counters().done.fetch_max(number, SeqCst))
    }

    /// The latest recording, unless it is done.
    pub fn pending(&self) -> Option<u64> {
        Some(self.counters().recorded.load(SeqCst))
            .filter(|&number| self.counters().done.load(SeqCst) < number)
    }

    pub fn wait(&self, number: u64) -> Result<()> {
        let mut pause = Duration::from_micros(10);
        while self.counters().done.load(SeqCst) < number {
            let recorder = self.counters().recorder.load(SeqCst);
            // A process that has ended, and that its parent has not yet waited for, has no executable.
            let is_alive = std::fs::read_link(format!("/proc/{recorder}/exe")).is_ok();
            let is_done = self.counters().done.load(SeqCst) >= number;
            ensure!(
                is_alive || is_done,
                LaunchFailure,
                "process {recorder} ended before the event that it recorded"
            );
            std::thread::sleep(pause);
            pause = Duration::from_millis(1).min(pause * 2);
        }
        Ok(())
    }

    fn counters(&self) -> &Counters {
        // SAFETY: the mapping lasts as long as `self`, and any bits make these atomics.
        unsafe { &*(self.address as *const Counters) }
    }
}

impl Drop for SharedEvent {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the mapping any more.
        unsafe { libc::munmap(self.address as *mut _, size_of::<Counters>()) };
    }
}
