//! Starts Coxa's own threads.
//!
//! A library's constructors and destructors run under the dynamic loader's lock, and may wait for these threads or
//! for any lock of Coxa's. So Coxa must never need the loader's lock:
//!
//! - `std::thread` calls `dlsym` and registers a thread-local's destructor, and both take it.
//! - The C libraries are linked with `--wrap=__cxa_thread_atexit_impl`. The standard library then takes that
//!   function to be missing, and runs thread-locals' destructors from a pthread key.
//! - `dl_iterate_phdr` and `_Unwind_Backtrace` stand in for `dladdr` and `backtrace`.

use std::ffi::{CString, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::{io, mem, ptr};

struct Start {
    name: CString,
    work: Box<dyn FnOnce() + Send>,
}

/// Starts a detached thread that receives none of the signals sent to the process.
pub fn spawn(name: &str, stack_bytes: usize, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let start = Box::into_raw(Box::new(Start { name: CString::new(name)?, work: Box::new(work) }));
    // SAFETY: the sets and the attributes are initialised before they are read. The new thread inherits the mask,
    // and owns `start` if it is created.
    unsafe {
        let (mut blocked, mut before, mut attributes, mut thread) = mem::zeroed();
        libc::sigfillset(&mut blocked);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, stack_bytes);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        let status = libc::pthread_create(&mut thread, &attributes, run, start.cast());
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        libc::pthread_attr_destroy(&mut attributes);
        if status != 0 {
            drop(Box::from_raw(start));
            return Err(io::Error::from_raw_os_error(status));
        }
    }
    Ok(())
}

extern "C" fn run(start: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` gave up the box.
    let Start { name, work } = *unsafe { Box::from_raw(start.cast()) };
    // SAFETY: the name is a C string, and the kernel cuts it short if need be.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
    // The hook has printed any panic, which ends only this thread.
    _ = panic::catch_unwind(AssertUnwindSafe(work));
    ptr::null_mut()
}

/// The kernel's number for this thread. glibc has `gettid` only from 2.30.
pub fn thread_id() -> u64 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}
