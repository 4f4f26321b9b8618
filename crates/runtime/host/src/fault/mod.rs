//! Turns a bad memory access into an error, in code that asked for that, and passes on every other fault.

mod upkeep;

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem;
use std::ptr;
use std::sync::atomic::{self, AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

pub use upkeep::ensure_fault_handler;

/// A read or write of memory that is not there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The processor does not report an address that is outside the address space altogether.
    pub address: Option<u64>,
}

const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];

/// Where to go on after a fault, and what the handler found.
#[repr(C)]
struct Recovery {
    registers: [u64; 2],
    address: Option<u64>,
}

thread_local! {
    static SIGNALS_UNBLOCKED: Cell<bool> = const { Cell::new(false) };
    static INNERMOST: Cell<*mut Recovery> = const { Cell::new(ptr::null_mut()) };
}

/// Holds the address of each thread's [`INNERMOST`]. The handler cannot read a thread-local: in a library, a thread's
/// first use of one calls `malloc`.
static RECOVERY: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: the pointer is to a local.
    let status = unsafe { libc::pthread_key_create(&mut key, None) };
    assert!(status == 0, "the program has used up the keys for thread-specific data");
    key
});

/// Null until the thread has made a [`Scope`].
fn innermost() -> *mut *mut Recovery {
    // SAFETY: the key is never deleted.
    unsafe { libc::pthread_getspecific(*RECOVERY).cast() }
}

fn current_recovery() -> *mut Recovery {
    // SAFETY: the thread-local has no destructor, so it lasts as long as its thread.
    unsafe { innermost().as_ref() }.map_or(ptr::null_mut(), |recovery| *recovery)
}

/// Makes a recovery this thread's, until it is dropped.
struct Scope {
    innermost: *mut *mut Recovery,
    outer: *mut Recovery,
}

impl Scope {
    fn enter(recovery: *mut Recovery) -> Self {
        let mut innermost = innermost();
        if innermost.is_null() {
            innermost = INNERMOST.with(Cell::as_ptr);
            // SAFETY: the key is never deleted.
            unsafe { libc::pthread_setspecific(*RECOVERY, innermost.cast()) };
        }
        // SAFETY: it is this thread's. The write is volatile because a signal handler reads it.
        unsafe {
            let outer = *innermost;
            innermost.write_volatile(recovery);
            Self { innermost, outer }
        }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // SAFETY: as in `enter`.
        unsafe { self.innermost.write_volatile(self.outer) };
    }
}

/// Runs `work`, and returns early if it touches memory that is not there. It makes no system call once
/// the thread has used it, so it relies on a recent [`install_fault_handler`] if the program installs handlers.
///
/// # Safety
///
/// A fault abandons `work` without running destructors, so it must hold no lock and leave nothing half
/// changed at any access that can fault. It calls code that cannot promise this through `without_catching`.
pub unsafe fn catch_fault<T, F: FnOnce() -> T>(work: F) -> Result<T, Fault> {
    struct Call<T, F> {
        work: Option<F>,
        result: Option<std::thread::Result<T>>,
    }
    extern "C" fn enter<T, F: FnOnce() -> T>(call: *mut c_void) {
        // SAFETY: `call` is the `Call` below, which outlives this function.
        let call = unsafe { &mut *call.cast::<Call<T, F>>() };
        call.result =
            call.work.take().map(|work| std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)));
    }

    if !SIGNALS_UNBLOCKED.get() {
        install_fault_handler();
    }
    let mut call = Call { work: Some(work), result: None };
    let mut recovery = Recovery { registers: [0; 2], address: None };
    let recovery = &raw mut recovery;
    let scope = Scope::enter(recovery);
    // SAFETY: both pointers are to live locals, and the caller accepts that `work` may be abandoned.
    unsafe { jump::call_saving_registers(recovery.cast(), enter::<T, F>, (&raw mut call).cast()) };
    drop(scope);
    match call.result {
        Some(Ok(result)) => Ok(result),
        Some(Err(panic)) => std::panic::resume_unwind(panic),
        // SAFETY: the handler is done with `recovery`.
        None => Err(Fault { address: unsafe { (*recovery).address } }),
    }
}

/// Runs `work` as if no [`catch_fault`] were around it, so it may hold locks and call the program's code.
pub fn without_catching<T>(work: impl FnOnce() -> T) -> T {
    let _scope = Scope::enter(ptr::null_mut());
    // No access of the work's may move out of the scope.
    atomic::compiler_fence(Ordering::SeqCst);
    let result = work();
    atomic::compiler_fence(Ordering::SeqCst);
    result
}

/// Gets the address of a segmentation fault, and its instruction unless that is under a guard. Says whether the access
/// can be tried again. It runs in the signal handler, so it must be async-signal-safe.
type StrayWatcher = fn(u64, Option<u64>) -> bool;

static STRAY_WATCHER: OnceLock<StrayWatcher> = OnceLock::new();

/// Shows a checker each fault, before it is caught or passed on.
pub fn watch_stray_faults(watcher: StrayWatcher) {
    _ = STRAY_WATCHER.set(watcher);
    install_fault_handler();
}

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// A handler installed after Coxa's may pass faults back to the one it replaced. Each installation
/// therefore has its own entry point and its own predecessor, and the chain has no cycle.
const HANDLERS: [Handler; 8] =
    [handle::<0>, handle::<1>, handle::<2>, handle::<3>, handle::<4>, handle::<5>, handle::<6>, handle::<7>];

static PREDECESSORS: [[OnceLock<libc::sigaction>; HANDLERS.len()]; SIGNALS.len()] =
    [const { [const { OnceLock::new() }; HANDLERS.len()] }; SIGNALS.len()];

static LAST_CLAIMED: AtomicUsize = AtomicUsize::new(0);

/// Puts Coxa's handler ahead of any installed since, and unblocks the fault signals in this thread.
pub fn install_fault_handler() {
    let current = current_action(libc::SIGSEGV).sa_sigaction;
    if current == 0 || current != LAST_CLAIMED.load(Ordering::Relaxed) {
        static INSTALLING: Mutex<()> = Mutex::new(());
        LazyLock::force(&RECOVERY);
        let _alone = INSTALLING.lock().unwrap_or_else(PoisonError::into_inner);
        (0..SIGNALS.len()).for_each(install);
        LAST_CLAIMED.store(current_action(libc::SIGSEGV).sa_sigaction, Ordering::Relaxed);
    }
    // SAFETY: the set is initialised before use. A fault in a thread that blocks its signal ends the process.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        for signal in SIGNALS {
            libc::sigaddset(&mut set, signal);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
    }
    SIGNALS_UNBLOCKED.set(true);
}

fn current_action(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and this call only reads the disposition.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

fn install(signal_index: usize) {
    let current = current_action(SIGNALS[signal_index]);
    if HANDLERS.iter().any(|&handler| handler as usize == current.sa_sigaction) {
        return;
    }
    let fits = |level: &OnceLock<libc::sigaction>| {
        level.get_or_init(|| current).sa_sigaction == current.sa_sigaction
    };
    let Some(level) = PREDECESSORS[signal_index].iter().position(fits) else { return };
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that SA_SIGINFO calls for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = HANDLERS[level] as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
        libc::sigaction(SIGNALS[signal_index], &action, ptr::null_mut());
    }
}

extern "C" fn handle<const LEVEL: usize>(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: `info` and `context` are the kernel's, unless a later handler passes on a fault without them.
    unsafe {
        let from_access = !info.is_null() && (*info).si_code > 0;
        let recovery = if from_access { current_recovery() } else { ptr::null_mut() };
        let is_mended = |watcher: &StrayWatcher| {
            watcher(
                (*info).si_addr() as u64,
                recovery.is_null().then(|| jump::instruction_address(context.cast())),
            )
        };
        let is_watched = from_access && signal == libc::SIGSEGV && !context.is_null();
        if is_watched && STRAY_WATCHER.get().is_some_and(is_mended) {
            return;
        }
        if recovery.is_null() || context.is_null() {
            return pass_on(LEVEL, signal, info, context, from_access);
        }
        (*recovery).address = ((*info).si_code != libc::SI_KERNEL).then(|| (*info).si_addr() as u64);
        jump::resume_at_saved_registers(context.cast(), recovery.cast());
    }
}

/// # Safety
///
/// The arguments must be those of a running signal handler.
unsafe fn pass_on(
    level: usize,
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
    repeats: bool,
) {
    let Some(previous) = PREDECESSORS[usize::from(signal != SIGNALS[0])][level].get() else { return };
    // SAFETY: `previous` came from `sigaction`, and its flags say which signature its handler has.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_IGN if !repeats => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                if !repeats {
                    libc::raise(signal);
                }
            }
            handler => {
                if previous.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                libc::pthread_sigmask(libc::SIG_BLOCK, &previous.sa_mask, ptr::null_mut());
                if previous.sa_flags & libc::SA_SIGINFO != 0 {
                    mem::transmute::<usize, Handler>(handler)(signal, info, context);
                } else {
                    mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal);
                }
            }
        }
    }
}

mod jump {
    use std::ffi::c_void;

    /// Calls `function(argument)`, leaving in `saved` the stack pointer and address from which this returns.
    #[unsafe(naked)]
    pub unsafe extern "C" fn call_saving_registers(
        saved: *mut u64,
        function: extern "C" fn(*mut c_void),
        argument: *mut c_void,
    ) {
        std::arch::naked_asm!(
            "push rbp; push rbx; push r12; push r13; push r14; push r15; push rax",
            "mov [rdi], rsp; lea rax, [rip + 2f]; mov [rdi + 8], rax",
            "mov rdi, rdx; call rsi",
            "2: pop rax; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret",
        )
    }

    pub unsafe fn instruction_address(context: *const libc::ucontext_t) -> u64 {
        // SAFETY: the caller passes a handler's context.
        unsafe { (*context).uc_mcontext.gregs[libc::REG_RIP as usize] as u64 }
    }

    /// Makes the interrupted thread go on as if `call_saving_registers` had finished its call.
    pub unsafe fn resume_at_saved_registers(context: *mut libc::ucontext_t, saved: *const u64) {
        const DIRECTION_FLAG: i64 = 1 << 10;
        // SAFETY: the caller passes a handler's context and what `call_saving_registers` filled.
        unsafe {
            let registers = &mut (*context).uc_mcontext.gregs;
            registers[libc::REG_RSP as usize] = *saved as i64;
            registers[libc::REG_RIP as usize] = *saved.add(1) as i64;
            registers[libc::REG_EFL as usize] &= !DIRECTION_FLAG;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(address: usize) -> Result<u8, Fault> {
        // SAFETY: the closure holds nothing.
        unsafe { catch_fault(|| ptr::with_exposed_provenance::<u8>(address).read_volatile()) }
    }

    #[test]
    fn a_bad_read_is_an_error_and_the_next_one_works() {
        let byte = 7u8;
        for _ in 0..3 {
            assert_eq!(read(0x40), Err(Fault { address: Some(0x40) }));
            assert_eq!(read((&raw const byte).expose_provenance()), Ok(7));
        }
    }

    #[test]
    fn a_guard_is_lifted_and_then_comes_back() {
        let work = || {
            let inside = without_catching(|| (read(0x40), current_recovery()));
            assert_eq!(inside, (Err(Fault { address: Some(0x40) }), ptr::null_mut()));
            // SAFETY: the fault is caught.
            unsafe { ptr::with_exposed_provenance::<u8>(0x80).read_volatile() }
        };
        // SAFETY: the closure holds nothing.
        assert_eq!(unsafe { catch_fault(work) }, Err(Fault { address: Some(0x80) }));
    }

    #[test]
    fn an_inner_fault_leaves_the_outer_guard_in_place() {
        // SAFETY: the closure holds nothing.
        let outer =
            unsafe { catch_fault(|| (read(0x40), ptr::with_exposed_provenance::<u8>(0x80).read_volatile())) };
        assert_eq!(outer, Err(Fault { address: Some(0x80) }));
    }
}
