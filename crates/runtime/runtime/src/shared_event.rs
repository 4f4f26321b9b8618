//! The state of an event that several processes share: how many recordings it has had, and how many are done.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crate::shared_file::{self, IpcHandle};
use crate::{Command, Result, Stream, ensure};

/// The first payload word of an event's handle.
const MARK: u64 = u64::from_le_bytes(*b"an event");
const MIN_PAUSE: Duration = Duration::from_micros(10);
const MAX_PAUSE: Duration = Duration::from_millis(1);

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
        let [_, process, _, _, mark, ..] = *handle;
        ensure!(mark == MARK, InvalidValue, "the handle is not from hipIpcGetEventHandle");
        ensure!(
            process != std::process::id().into(),
            InvalidContext,
            "this process made the handle; use its event"
        );
        let file = shared_file::open(handle)?;
        let length = file.metadata().map_err(shared_file::failure)?.len();
        ensure!(length == size_of::<Counters>() as u64, InvalidValue, "the handle is damaged");
        Self::map(file)
    }

    fn map(file: File) -> Result<Arc<Self>> {
        let length = size_of::<Counters>();
        let access = libc::PROT_READ | libc::PROT_WRITE;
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

    /// Counts a recording, which is done when the stream reaches this point.
    pub fn record(self: &Arc<Self>, stream: &Arc<Stream>) -> Result<()> {
        self.counters().recorder.store(std::process::id().into(), SeqCst);
        let number = self.counters().recorded.fetch_add(1, SeqCst) + 1;
        let event = self.clone();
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
        let mut pause = MIN_PAUSE;
        while self.counters().done.load(SeqCst) < number {
            let recorder = self.counters().recorder.load(SeqCst);
            // A zombie process still has its folder in `/proc`, but no executable.
            let is_alive = std::fs::read_link(format!("/proc/{recorder}/exe")).is_ok();
            let is_done = self.counters().done.load(SeqCst) >= number;
            ensure!(
                is_alive || is_done,
                LaunchFailure,
                "process {recorder} ended before the event that it recorded"
            );
            std::thread::sleep(pause);
            pause = MAX_PAUSE.min(pause * 2);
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
