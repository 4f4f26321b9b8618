//! Tells a forked child from its parent.
//!
//! A child has none of its parent's threads, and may have copied locks that those threads held. It must leave the
//! parent's state alone, or build its own.
//!
//! [`generation`] costs one load, but misses a child of `vfork`, `_Fork` or a raw `clone`, which run no fork
//! handlers. [`Owner::is_this_process`] sees those too, at the cost of a system call. Code that can run in such a
//! child, in a signal handler or at exit, needs the second.

use std::process;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

static GENERATION: AtomicU32 = AtomicU32::new(1);

/// A number that is greater in a child of `fork` than in its parent. Never zero.
pub fn generation() -> u32 {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    // Not a `Once`, which a child could copy while it is running and then wait on for ever. If two threads race to
    // register the handler, a fork adds two, which does no harm.
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !IS_REGISTERED.load(Acquire) {
        // SAFETY: the handler only adds to an atomic, and the C library drops it if this library is unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        IS_REGISTERED.store(true, Release);
    }
    GENERATION.load(Relaxed)
}

/// Remembers which process some state belongs to. Its queries are safe in a signal handler.
#[derive(Debug, Default)]
pub struct Owner {
    /// Both are zero until a process claims the state.
    generation: AtomicU32,
    process_id: AtomicU32,
}

impl Owner {
    pub const fn new() -> Self {
        Self { generation: AtomicU32::new(0), process_id: AtomicU32::new(0) }
    }

    /// Makes the calling process the owner.
    pub fn claim(&self) {
        self.generation.store(generation(), Relaxed);
        self.process_id.store(process::id(), Relaxed);
    }

    /// Whether this process descends by `fork` from the owner. False if there is no owner.
    #[inline]
    pub fn is_forked(&self) -> bool {
        let claimed = self.generation.load(Relaxed);
        claimed != 0 && claimed != GENERATION.load(Relaxed)
    }

    /// Whether this very process is the owner. False in every kind of child, and if there is no owner.
    pub fn is_this_process(&self) -> bool {
        // A descendant can reuse the ID of an owner that has exited, so the ID alone is not enough.
        !self.is_forked() && self.process_id.load(Relaxed) == process::id()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether `test` holds in the child that `fork` makes.
    fn holds_in_child(fork: impl FnOnce() -> libc::pid_t, test: impl FnOnce() -> bool) -> bool {
        let child = fork();
        assert!(child >= 0);
        if child == 0 {
            // SAFETY: the child leaves without running any of its parent's exit handlers.
            unsafe { libc::_exit(test().into()) };
        }
        let mut status = 0;
        // SAFETY: the status goes to a local.
        assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
        libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == 1
    }

    #[test]
    fn no_kind_of_child_is_the_owner() {
        // SAFETY: the children only read atomics and their IDs.
        let fork = || unsafe { libc::fork() };
        // SAFETY: as above.
        let fork_without_handlers = || unsafe { libc::syscall(libc::SYS_fork) } as libc::pid_t;
        let owner = Owner::new();
        assert!(holds_in_child(fork, || !owner.is_forked() && !owner.is_this_process()));

        owner.claim();
        let parent = generation();
        assert!(holds_in_child(fork, || generation() > parent
            && owner.is_forked()
            && !owner.is_this_process()));
        assert!(holds_in_child(fork_without_handlers, || !owner.is_this_process()));
        assert!(owner.is_this_process() && !owner.is_forked());
    }
}
