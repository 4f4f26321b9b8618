//! One GPU's context, through which every call to the driver goes, and what it says after a kernel's fault.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock, Weak};

use coxa_codegen::gpu::ptx::Mailbox;
use coxa_runtime::{Context, Error, ErrorCode, Lock, Result, display_name};
use rustc_hash::FxHashMap;

use crate::driver::{Driver, Status};
use crate::translate::{Source, Translator};

/// How many kernels a fault may be blamed on.
const MAX_SUSPECTS: usize = 4;

pub struct Gpu {
    pub driver: &'static Driver,
    pub device: i32,
    pub translator: Arc<Translator>,
    /// Such as 86 for compute capability 8.6.
    pub capability: u32,
    opened: OnceLock<Result<Opened>>,
    fault: OnceLock<Error>,
    /// By their numbers.
    sources: Lock<FxHashMap<u32, Weak<Source>>>,
    last_number: AtomicU32,
    /// The kernels that may still be running, latest last, each with the stream that it is in.
    suspects: Lock<VecDeque<(u64, Arc<Source>)>>,
    pub served: OnceLock<&'static Context>,
    pub is_serving: AtomicBool,
    /// Frees that wait for the next `hipFree`, because the driver would wait for all kernels.
    pub deferred_frees: Lock<Vec<u64>>,
}

#[derive(Clone, Copy)]
pub struct Opened {
    pub context: u64,
    pub mailbox: &'static Mailbox,
}

/// Calls a function of the driver in a GPU's context. The caller answers for the arguments.
macro_rules! call {
    ($gpu:expr, $name:ident($($argument:expr),*)) => {
        $gpu.enter().and_then(|_| $gpu.check(stringify!($name), ($gpu.driver.$name)($($argument),*)))
    };
}
pub(crate) use call;

impl Gpu {
    pub fn new(driver: &'static Driver, device: i32, capability: u32, translator: Arc<Translator>) -> Self {
        Self {
            driver,
            device,
            translator,
            capability,
            opened: OnceLock::new(),
            fault: OnceLock::new(),
            sources: Lock::default(),
            last_number: AtomicU32::new(0),
            suspects: Lock::default(),
            served: OnceLock::new(),
            is_serving: AtomicBool::new(false),
            deferred_frees: Lock::default(),
        }
    }

    /// Makes the GPU's context this thread's. A context takes time and memory, so a GPU gets one when it is first used.
    pub fn enter(&self) -> Result<Opened> {
        self.fault.get().map_or(Ok(()), |fault| Err(fault.clone().quiet()))?;
        let opened = self.opened.get_or_init(|| self.open()).clone()?;
        // SAFETY: the context is never released.
        self.driver.check("cuCtxSetCurrent", unsafe { (self.driver.cuCtxSetCurrent)(opened.context) })?;
        Ok(opened)
    }

    fn open(&self) -> Result<Opened> {
        let (driver, mut context, mut address) = (self.driver, 0, 0);
        // SAFETY: the results go to locals. The mailbox is never freed, and zeros make an empty one.
        unsafe {
            driver.check(
                "cuDevicePrimaryCtxRetain",
                (driver.cuDevicePrimaryCtxRetain)(&mut context, self.device),
            )?;
            driver.check("cuCtxSetCurrent", (driver.cuCtxSetCurrent)(context))?;
            driver.check(
                "cuMemHostAlloc",
                (driver.cuMemHostAlloc)(&mut address, size_of::<Mailbox>() as u64, crate::MAPPED_EVERYWHERE),
            )?;
            (address as *mut Mailbox).write_bytes(0, 1);
            Ok(Opened { context, mailbox: &*(address as *const Mailbox) })
        }
    }

    pub fn check(&self, call: &str, status: Status) -> Result<()> {
        let Err(error) = self.driver.check(call, status) else { return Ok(()) };
        if !matches!(
            error.code(),
            ErrorCode::IllegalAddress
                | ErrorCode::LaunchFailure
                | ErrorCode::LaunchTimeOut
                | ErrorCode::ECCNotCorrectable
        ) {
            return Err(error);
        }
        let mut is_first = false;
        let fault = self.fault.get_or_init(|| {
            is_first = true;
            self.explain(error.code(), status)
        });
        Err(if is_first { fault.clone() } else { fault.clone().quiet() })
    }

    fn explain(&self, code: ErrorCode, status: Status) -> Error {
        let opened = self.opened.get().and_then(|opened| opened.as_ref().ok());
        let trap = opened.map_or(0, |opened| opened.mailbox.trap.load(Acquire));
        let trapped = self.sources.lock().get(&((trap >> 32) as u32)).and_then(Weak::upgrade);
        let what = trapped.map_or_else(
            || format!("{} met this fault: {}", self.name_suspects(), self.driver.describe(status)),
            |source| format!("kernel {} {}", display_name(source.name()), source.describe_trap(trap as u32)),
        );
        let code = if self.served.get().is_some_and(|context| context.take_assertion()) {
            ErrorCode::Assert
        } else {
            code
        };
        Error::new(
            code,
            format_args!("{what}. The GPU stays unusable in this process; `coxa check` finds the place"),
        )
    }

    fn name_suspects(&self) -> String {
        let names: Vec<String> =
            self.suspects.lock().iter().map(|(_, source)| display_name(source.name())).collect();
        match names.as_slice() {
            [] => "earlier work".into(),
            [only] => format!("kernel {only}"),
            _ => {
                format!("one of the latest kernels ({}; HIP_LAUNCH_BLOCKING=1 tells which)", names.join(", "))
            }
        }
    }

    /// Gives a kernel the number by which its traps are known.
    pub fn number(&self, source: &Arc<Source>) -> u32 {
        let (number, mut sources) = (self.last_number.fetch_add(1, Relaxed) + 1, self.sources.lock());
        if sources.len().is_power_of_two() {
            sources.retain(|_, source| source.strong_count() > 0);
        }
        sources.insert(number, Arc::downgrade(source));
        number
    }

    pub fn suspect(&self, stream: u64, source: &Arc<Source>) {
        let mut suspects = self.suspects.lock();
        if !suspects.iter().any(|(place, known)| *place == stream && Arc::ptr_eq(known, source)) {
            if suspects.len() == MAX_SUSPECTS {
                suspects.pop_front();
            }
            suspects.push_back((stream, source.clone()));
        }
    }

    /// The stream's work has ended well.
    pub fn acquit(&self, stream: u64) {
        self.suspects.lock().retain(|&(place, _)| place != stream);
    }
}
