//! Opens the devices that the settings ask for. Part of Coxa's implementation, with no stable API.

mod devices;
mod visibility;

use std::sync::OnceLock;

use coxa_host::fork::Owner;
use coxa_host::settings::{self, DeviceKind, Settings};
use coxa_host::sync::Lock;
use coxa_isa::Target;
use coxa_runtime::{Context, Device, Observer, Result, ensure, error, preferred_target, trace};

use devices::open_devices;
use visibility::Layer;

static CONTEXTS: OnceLock<Vec<&'static Context>> = OnceLock::new();

/// The process that first tried to open the devices.
static OWNER: Owner = Owner::new();

/// The process's devices, one or more, opened at the first call that succeeds.
///
/// `program_targets` lists the processors that the program has code for. It is called only if the user named none.
pub fn contexts(program_targets: impl FnOnce() -> Vec<Target>) -> Result<&'static [&'static Context]> {
    open_once(|| {
        let settings = read_settings()?;
        ensure!(
            !coxa_check::is_on() || settings.device == DeviceKind::Cpu,
            NoDevice,
            "`coxa check` runs on the CPU, not on `{}`",
            settings.device
        );
        start_trace(&settings)?;
        let target = settings.target.unwrap_or_else(|| preferred_target(&program_targets()));
        let devices = visibility::filter(open_devices(&settings, target)?, &settings, Layer::Hip)?;
        create_contexts(devices, settings.launches_block)
    })
}

/// The same for Coxa's HSA library. With `--device amd` that library is the GPU's stand-in, so it uses the CPU.
pub fn contexts_for_hsa() -> Result<&'static [&'static Context]> {
    open_once(|| {
        let mut settings = read_settings()?;
        ensure!(!coxa_check::is_on(), NoDevice, "`coxa check` does not work with --hsa");
        if settings.device == DeviceKind::Amd {
            settings.device = DeviceKind::Cpu;
        }
        let target = settings.target.unwrap_or_else(|| preferred_target(&[]));
        let devices = visibility::filter(open_devices(&settings, target)?, &settings, Layer::Hsa)?;
        // The HIP runtime above applies `HIP_LAUNCH_BLOCKING`.
        create_contexts(devices, false)
    })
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

#[inline]
pub fn is_forked() -> bool {
    OWNER.is_forked()
}

/// The checker, if it is on. This opens no device, because a call can fail before any is open.
pub fn observer() -> Option<&'static dyn Observer> {
    if !is_forked() && coxa_check::is_on() { <dyn Observer>::installed() } else { None }
}

fn open_once(open: impl FnOnce() -> Result<Vec<&'static Context>>) -> Result<&'static [&'static Context]> {
    static OPENING: Lock<()> = Lock::new(());
    check_not_forked()?;
    if let Some(contexts) = CONTEXTS.get() {
        return Ok(contexts);
    }
    // Claimed before the lock is taken, so that no child waits for a copy of the held lock.
    OWNER.claim();
    let _guard = OPENING.lock();
    if let Some(contexts) = CONTEXTS.get() {
        return Ok(contexts);
    }
    let opened = open()?;
    Ok(CONTEXTS.get_or_init(|| opened))
}

fn read_settings() -> Result<Settings> {
    // A kind of device that does not exist has an error code of its own.
    settings::DEVICE.read().map_err(|invalid| error!(NoDevice, "{invalid}"))?;
    Settings::from_environment().map_err(|invalid| error!(NotInitialized, "{invalid}"))
}

fn start_trace(settings: &Settings) -> Result<()> {
    // An earlier attempt to open the devices may have started it.
    let Some(path) = settings.trace.as_ref().filter(|_| !trace::is_on()) else { return Ok(()) };
    trace::start(path).map_err(|cause| {
        error!(OperatingSystem, "{}", settings::unwritable(settings::TRACE.variable(), path, &cause))
    })
}

fn create_contexts(devices: Vec<Box<dyn Device>>, launches_block: bool) -> Result<Vec<&'static Context>> {
    devices
        .into_iter()
        .enumerate()
        .map(|(index, device)| Context::new(index, device, launches_block))
        .collect()
}
