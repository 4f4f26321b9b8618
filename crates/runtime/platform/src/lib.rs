//! Opens the devices that the environment asks for. Part of Coxa's implementation, with no stable API.

mod settings;
mod visibility;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

use coxa_cpu::CpuDevice;
use coxa_isa::Target;
use coxa_runtime::trace::{self, Track};
use coxa_runtime::{
    Context, Device, Lock, Observer, Result, diagnostics, display_name, ensure, error, preferred_target,
};

pub use settings::{Settings, variable};

static CONTEXTS: OnceLock<Vec<&'static Context>> = OnceLock::new();
static FORKED: AtomicBool = AtomicBool::new(false);

/// The process's devices, one or more, opened at the first call that succeeds.
///
/// `carried` lists the processors that the program has code for, and is asked only if the user named none.
pub fn contexts(carried: impl FnOnce() -> Vec<Target>) -> Result<&'static [&'static Context]> {
    open_once(|| open(carried))
}

/// The same for Coxa's HSA library. Under the `amd` device, which is then its client, it uses the CPU.
pub fn contexts_for_hsa() -> Result<&'static [&'static Context]> {
    open_once(|| {
        let mut settings = Settings::from_environment()?;
        ensure!(!coxa_check::is_on(), NoDevice, "`coxa check` does not work with --hsa");
        if settings.device == "amd" {
            settings.device = "cpu".into();
        }
        let devices = open_devices(&settings, settings.target.unwrap_or_else(|| preferred_target(&[])))?;
        to_contexts(visibility::filter(devices, &[visibility::HIP, visibility::CUDA])?, false)
    })
}

fn open_once(open: impl FnOnce() -> Result<Vec<&'static Context>>) -> Result<&'static [&'static Context]> {
    static OPENING: Lock<()> = Lock::new(());
    check_not_forked()?;
    if let Some(contexts) = CONTEXTS.get() {
        return Ok(contexts);
    }
    watch_for_fork();
    let _alone = OPENING.lock();
    if let Some(contexts) = CONTEXTS.get() {
        return Ok(contexts);
    }
    let opened = open()?;
    Ok(CONTEXTS.get_or_init(|| opened))
}

/// The devices, if they have been opened.
pub fn open_contexts() -> &'static [&'static Context] {
    CONTEXTS.get().map_or(&[], Vec::as_slice)
}

/// Fails in a child that was forked with the devices open. It has none of their threads, and may have copied
/// locks that those held, so it must touch none of the runtime's state.
pub fn check_not_forked() -> Result<()> {
    ensure!(
        !is_forked(),
        NotInitialized,
        "this process was forked after its parent had used HIP; fork before the first HIP call, or exec \
         (in Python, use the `spawn` start method)"
    );
    Ok(())
}

/// The checker, if the environment asks for it. A call can fail before any device is open.
pub fn observer() -> Option<&'static dyn Observer> {
    if !is_forked() && coxa_check::is_on() { <dyn Observer>::installed() } else { None }
}

pub fn is_forked() -> bool {
    FORKED.load(Relaxed)
}

fn watch_for_fork() {
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handler only stores a flag, and this library is never unloaded.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

fn open(carried: impl FnOnce() -> Vec<Target>) -> Result<Vec<&'static Context>> {
    let settings = Settings::from_environment()?;
    ensure!(
        !coxa_check::is_on() || settings.device == "cpu",
        NoDevice,
        "`coxa check` runs on the CPU, not on `{}`",
        settings.device
    );
    if let Some(path) = settings.trace.as_ref().filter(|_| !trace::is_on()) {
        trace::start(path)
            .map_err(|cause| error!(OperatingSystem, "COXA_TRACE: {}: {cause}", path.display()))?;
    }
    let target = settings.target.unwrap_or_else(|| preferred_target(&carried()));
    let left = match settings.device.as_str() {
        "nvidia" => visibility::CUDA,
        "amd" => visibility::HSA,
        _ => "",
    };
    to_contexts(visibility::filter(open_devices(&settings, target)?, &[left])?, settings.launches_block)
}

fn to_contexts(devices: Vec<Box<dyn Device>>, launches_block: bool) -> Result<Vec<&'static Context>> {
    devices
        .into_iter()
        .enumerate()
        .map(|(index, device)| Context::new(index, device, launches_block))
        .collect()
}

fn open_devices(settings: &Settings, target: Target) -> Result<Vec<Box<dyn Device>>> {
    match settings.device.as_str() {
        "cpu" => open_cpu(settings, target),
        "nvidia" => choose_gpus(settings, coxa_nvidia::open(target, trace_compilation)?),
        "amd" => {
            // With Coxa's own HSA below, the count is how many that shows, of which some may be left out.
            let devices = coxa_amd::open(trace_compilation)?;
            let device_count = settings.device_count.map(|count| count.min(devices.len() as u32));
            choose_gpus(&Settings { device_count, ..settings.clone() }, devices)
        }
        other => Err(error!(NoDevice, "COXA_DEVICE is `{other}`, and must be cpu, nvidia or amd")),
    }
}

fn open_cpu(settings: &Settings, target: Target) -> Result<Vec<Box<dyn Device>>> {
    let engine = coxa_cpu::executor::Settings {
        mode: settings.engine,
        whole_waves: settings.whole_waves,
        strip_lanes: forced_strip_lanes(),
        allocation_of: coxa_runtime::memory::separate_allocation,
        threads: settings.threads,
        instrument: coxa_check::is_on().then_some(coxa_check::instrument),
        warn: |line| diagnostics::print_warning(line),
        compiled: trace_compilation,
    };
    let devices = CpuDevice::open(coxa_cpu::Options {
        engine,
        target,
        device_count: settings.device_count.unwrap_or(1),
        memory_bytes: settings.memory_bytes,
        timeout: settings.timeout,
        checker: coxa_check::is_on().then_some(coxa_check::run_launch),
    })?;
    Ok(devices.into_iter().map(|device| Box::new(device) as Box<dyn Device>).collect())
}

/// Kernels that test a wave's meaning do little but meet, so left to their cost they would not run in strips at all.
fn forced_strip_lanes() -> Option<u32> {
    let text = std::env::var("COXA_TEST_LANES").ok().filter(|_| cfg!(debug_assertions))?;
    text.parse().ok().filter(|lanes| [8, 16, 32, 64].contains(lanes))
}

fn choose_gpus(settings: &Settings, devices: Vec<impl Device>) -> Result<Vec<Box<dyn Device>>> {
    if settings.timeout.is_some() || settings.memory_bytes.is_some() || settings.whole_waves {
        diagnostics::print_warning("--timeout, --memory and --whole-waves apply only to the CPU");
    }
    let (found, wanted) =
        (devices.len(), settings.device_count.map_or(devices.len(), |count| count as usize));
    ensure!(wanted <= found, NoDevice, "COXA_DEVICES is {wanted}, and the driver has {found}");
    Ok(devices.into_iter().take(wanted).map(|device| Box::new(device) as Box<dyn Device>).collect())
}

fn trace_compilation(kernel: &str, duration: Duration) {
    if let Some(start) = Instant::now().checked_sub(duration).filter(|_| trace::is_on()) {
        trace::span(Track::Thread, "compile", &format!("compile {}", display_name(kernel)), "", start);
    }
}
