//! Opens the devices that the settings ask for. Part of Coxa's implementation, with no stable API.

mod devices;
pub mod driver_files;
mod openmp;
mod tools;
mod visibility;

use std::sync::OnceLock;
use std::time::Duration;

use coxa_host::fork::Owner;
use coxa_host::settings::{self, DeviceKind, Settings};
use coxa_host::sync::Lock;
use coxa_isa::{Target, TargetId};
use coxa_runtime::{
    Context, Device, Observer, Properties, Result, chosen_target, diagnostics, ensure, error, strict, trace,
};

use devices::{describe_cpu, open_devices};
pub use tools::object_watcher;

/// Lists the processors that the process has code for. It is called only if the user named none.
pub type CarriedTargets = fn() -> Vec<Target>;

static MACHINE: OnceLock<Machine> = OnceLock::new();
/// The devices that HIP shows, in its order.
static HIP_CONTEXTS: OnceLock<Vec<&'static Context>> = OnceLock::new();
/// The devices that HSA shows.
static AGENTS: OnceLock<Vec<Agent>> = OnceLock::new();

/// The process that first tried to open the devices.
static OWNER: Owner = Owner::new();

/// Every device, including those that the variables hide.
struct Machine {
    properties: Vec<Properties>,
    /// The places in that list of the devices that `ROCR_VISIBLE_DEVICES` leaves.
    visible: Vec<usize>,
    /// A device gets its context only when an API shows it, since that takes memory on a GPU.
    unused: Lock<Vec<Option<Box<dyn Device>>>>,
    contexts: Vec<OnceLock<Result<&'static Context>>>,
    launches_block: bool,
}

/// A device as HSA shows it.
pub struct Agent {
    /// Its node in the driver's topology, where the host is 0.
    pub node: u32,
    pub context: &'static Context,
}

/// Which of its roles this copy of the runtime has.
#[derive(Clone, Copy)]
pub enum Role {
    /// It serves HIP, and HSA beside it on the same devices.
    Hip(CarriedTargets),
    /// It serves only HSA, for `--hsa`. With `--device amd` it is the GPU's stand-in, so it uses the CPU.
    Hsa,
}

impl Role {
    fn settings(self) -> Result<Settings> {
        // A kind of device that does not exist has an error code of its own.
        settings::DEVICE.read().map_err(|invalid| error!(NoDevice, "{invalid}"))?;
        let mut settings =
            Settings::from_environment().map_err(|invalid| error!(NotInitialized, "{invalid}"))?;
        if matches!(self, Self::Hsa) {
            if settings.device == DeviceKind::Amd {
                settings.device = DeviceKind::Cpu;
                // Coxa's HIP runtime is above, and writes the trace.
                settings.trace = None;
            }
            // The HIP runtime above does this.
            settings.launches_block = false;
        }
        Ok(settings)
    }

    fn target(self) -> TargetId {
        chosen_target(|| {
            let for_hip = if let Self::Hip(carried) = self { carried() } else { Vec::new() };
            if for_hip.is_empty() { openmp::carried().iter().map(|id| id.target).collect() } else { for_hip }
        })
    }
}

impl Machine {
    fn open(role: Role) -> Result<Self> {
        let settings = role.settings()?;
        if let Some(tools::ChosenTool { command, .. }) = tools::chosen() {
            let device = settings.device;
            ensure!(!matches!(role, Role::Hsa), NoDevice, "`coxa {command}` does not work with --hsa");
            ensure!(
                device == DeviceKind::Cpu,
                NoDevice,
                "`coxa {command}` runs on the CPU, not on `{device}`"
            );
        }
        start_trace(&settings)?;
        let devices = open_devices(&settings, role.target())?;
        if settings.is_strict {
            strict::start(let_work_end);
        }
        let properties: Vec<_> = devices.iter().map(|device| device.properties().clone()).collect();
        Ok(Self {
            visible: visibility::to_hsa(&properties, &settings)?,
            contexts: devices.iter().map(|_| OnceLock::new()).collect(),
            unused: Lock::new(devices.into_iter().map(Some).collect()),
            properties,
            launches_block: settings.launches_block,
        })
    }

    fn context(&self, place: usize, index: usize) -> Result<&'static Context> {
        let create = || {
            let device = self.unused.lock()[place].take().expect("a device gets one context");
            Context::new(index, device, self.launches_block)
        };
        self.contexts[place].get_or_init(create).clone()
    }
}

/// The devices that HIP shows, one or more, opened at the first call that succeeds.
pub fn contexts(carried: CarriedTargets) -> Result<&'static [&'static Context]> {
    let role = Role::Hip(carried);
    let list = once_open(&HIP_CONTEXTS, role, |machine| {
        let places = visibility::to_hip(&machine.properties, machine.visible.clone(), &role.settings()?)?;
        let numbered =
            |(index, place)| machine.context(place, index).inspect(|context| context.renumber(index));
        places.into_iter().enumerate().map(numbered).collect()
    });
    list.map(Vec::as_slice)
}

/// The same for HSA.
pub fn open_agents(role: Role) -> Result<()> {
    let list = once_open(&AGENTS, role, |machine| {
        // A device that HIP has hidden must not share a number with one that it shows.
        let first_index = HIP_CONTEXTS.get().map_or(0, |_| machine.properties.len());
        let agent = |&place: &usize| {
            Ok(Agent { node: place as u32 + 1, context: machine.context(place, first_index + place)? })
        };
        machine.properties.iter().take(1).for_each(|first| openmp::warn_unless_carried(first.target_id()));
        machine.visible.iter().map(agent).collect()
    });
    list.map(drop)
}

/// HSA's devices, if they have been opened.
pub fn agents() -> &'static [Agent] {
    AGENTS.get().map_or(&[], Vec::as_slice)
}

/// What is known of the devices without opening them.
pub enum Description {
    /// Every device, hidden or not.
    Devices(Vec<Properties>),
    /// Only their driver can say, and once that has started, the process cannot fork.
    Unopened(TargetId),
    /// They are AMD's own.
    Real,
}

pub fn describe(carried: CarriedTargets) -> Result<Description> {
    let role = if settings::OWN_HSA.value() { Role::Hsa } else { Role::Hip(carried) };
    let settings = role.settings()?;
    Ok(match (settings.device, MACHINE.get()) {
        (DeviceKind::Amd, _) => Description::Real,
        // Under `--hsa`, what this copy has open stands on the other's devices.
        (DeviceKind::Cpu, _) if settings.has_own_hsa => {
            Description::Devices(describe_cpu(&settings, role.target()))
        }
        (_, Some(machine)) => Description::Devices(machine.properties.clone()),
        (DeviceKind::Cpu, None) => Description::Devices(describe_cpu(&settings, role.target())),
        (DeviceKind::Nvidia, None) => Description::Unopened(role.target()),
    })
}

/// Every device, hidden or not, for a process that does nothing else.
pub fn open_and_describe() -> Result<Vec<Properties>> {
    let devices = open_devices(&Role::Hsa.settings()?, Role::Hsa.target())?;
    Ok(devices.iter().map(|device| device.properties().clone()).collect())
}

/// For the time when a program registers its code, which is before it registers the handler that unloads that.
pub fn prepare_for_exit() {
    if settings::DEVICE.value() == DeviceKind::Amd {
        coxa_amd::load_early();
    }
}

pub fn is_open() -> bool {
    MACHINE.get().is_some()
}

pub fn is_open_to_hip() -> bool {
    HIP_CONTEXTS.get().is_some()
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

pub use coxa_check::mark_memory;

/// The checker, if it is on. This opens no device, because a call can fail before any is open.
pub fn observer() -> Option<&'static dyn Observer> {
    if !is_forked() && coxa_check::is_on() { <dyn Observer>::installed() } else { None }
}

/// Opens the devices if need be, and fills `cell` from them at the first call that succeeds.
fn once_open<T>(
    cell: &'static OnceLock<T>,
    role: Role,
    make: impl FnOnce(&Machine) -> Result<T>,
) -> Result<&'static T> {
    static OPENING: Lock<()> = Lock::new(());
    check_not_forked()?;
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    // Claimed before the lock is taken, so that no child waits for a copy of the held lock.
    OWNER.claim();
    let _guard = OPENING.lock();
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let machine = match MACHINE.get() {
        Some(machine) => machine,
        None => Machine::open(role).map(|machine| MACHINE.get_or_init(|| machine))?,
    };
    make(machine).map(|value| cell.get_or_init(|| value))
}

/// A kernel that the program never waited for may still fail.
fn let_work_end() {
    const PATIENCE: Duration = Duration::from_secs(10);
    let limit = PATIENCE.saturating_add(settings::TIMEOUT.value().unwrap_or_default());
    let contexts = MACHINE.get().into_iter().flat_map(|machine| &machine.contexts);
    if !contexts
        .filter_map(|context| context.get()?.as_ref().ok())
        .all(|context| context.wait_idle_for(limit))
    {
        diagnostics::print_warning(
            "the program has ended with work still on the device, which --strict cannot judge",
        );
    }
}

fn start_trace(settings: &Settings) -> Result<()> {
    // An earlier attempt to open the devices may have started it.
    let Some(path) = settings.trace.as_ref().filter(|_| !trace::is_on()) else { return Ok(()) };
    trace::start(path).map_err(|cause| {
        error!(OperatingSystem, "{}", settings::unwritable(settings::TRACE.variable(), path, &cause))
    })
}
