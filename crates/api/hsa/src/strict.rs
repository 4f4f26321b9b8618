//! `--hsa-strict`, in which the library refuses, hangs and aborts where AMD's does, and the machine that it stands for.
//! The behaviour follows the source of ROCR 6.4 and of the kernel's driver.

use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use coxa_host::settings::{self, DeviceKind, HsaMachine};
use coxa_runtime::diagnostics::print_error;

static IS_ON: LazyLock<bool> = LazyLock::new(|| settings::HSA_STRICT.value());
static MACHINE: LazyLock<HsaMachine> = LazyLock::new(|| settings::HSA_MACHINE.value());
static ARE_QUEUES_EVICTED: AtomicBool = AtomicBool::new(false);

pub fn is_on() -> bool {
    *IS_ON
}

pub fn newest_code_object_version() -> u8 {
    if *MACHINE == HsaMachine::Old { 5 } else { 6 }
}

/// Whether the driver can give a GPU the host's pages at the host's addresses.
pub fn keeps_locked_addresses() -> bool {
    *MACHINE != HsaMachine::Old
}

/// Whether the GPUs are made from the CPU, so that their kernels reach any memory of the process.
pub fn shares_host_memory() -> bool {
    settings::DEVICE.value() != DeviceKind::Nvidia
}

pub fn has_svm() -> bool {
    keeps_locked_addresses() && shares_host_memory()
}

pub fn has_link_atomics() -> bool {
    *MACHINE != HsaMachine::NoAtomics
}

/// At a memory fault, the driver takes all of the process's queues off the GPU.
pub fn evict_queues() {
    ARE_QUEUES_EVICTED.store(is_on(), SeqCst);
}

pub fn are_queues_evicted() -> bool {
    ARE_QUEUES_EVICTED.load(SeqCst)
}

/// For a call that waits for one of the library's own queues, with no time limit.
pub fn hang_if_evicted() {
    if are_queues_evicted() {
        let call = coxa_runtime::diagnostics::current_call();
        print_error(format_args!("{call} never returns after a memory fault, as on AMD's library"));
        loop {
            std::thread::park();
        }
    }
}

/// For an error that the program has not dealt with. The work's signal will never come, so going on would hang.
/// AMD's library aborts.
pub fn end_process(reason: &str) -> ! {
    print_error(format_args!("{reason}, so the program ends here"));
    if is_on() {
        std::process::abort();
    }
    // SAFETY: other threads may be in any state, so the exit handlers cannot run. Flushing takes each stream's lock.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(1)
    }
}
