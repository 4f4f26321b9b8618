//! Constructs each kind of device from the settings.

use std::time::{Duration, Instant};

use coxa_cpu::CpuDevice;
use coxa_cpu::executor::Mode;
use coxa_host::settings::{self, DeviceKind, Engine, Settings};
use coxa_isa::Target;
use coxa_runtime::trace::{self, Track};
use coxa_runtime::{Device, Result, diagnostics, display_name, ensure};

pub(crate) fn open_devices(settings: &Settings, target: Target) -> Result<Vec<Box<dyn Device>>> {
    match settings.device {
        DeviceKind::Cpu => open_cpu(settings, target),
        DeviceKind::Nvidia => open_nvidia(settings, target),
        DeviceKind::Amd => open_amd(settings),
    }
}

fn open_cpu(settings: &Settings, target: Target) -> Result<Vec<Box<dyn Device>>> {
    let engine = coxa_cpu::executor::Settings {
        // TRANSITIONAL: the executor should take `settings::Engine`.
        mode: match settings.engine {
            Engine::Auto => Mode::Auto,
            Engine::Interpret => Mode::Interpret,
            Engine::Compile => Mode::Compile,
        },
        whole_waves: settings.whole_waves,
        // Tests of cross-lane behaviour synchronise so often that the cost model would never choose strips for them.
        strip_lanes: settings.test_lanes.filter(|_| cfg!(debug_assertions)),
        allocation_of: coxa_runtime::memory::separate_allocation,
        threads: settings.threads.map(|count| count as usize),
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
    Ok(boxed(devices))
}

fn open_nvidia(settings: &Settings, target: Target) -> Result<Vec<Box<dyn Device>>> {
    let devices = coxa_nvidia::open(target, trace_compilation)?;
    warn_of_cpu_settings(settings);
    let found = devices.len();
    let wanted = settings.device_count.map_or(found, |count| count as usize);
    let variable = settings::DEVICES.variable();
    ensure!(wanted <= found, NoDevice, "{variable} is {wanted}, and the driver has {found}");
    Ok(boxed(devices.into_iter().take(wanted)))
}

fn open_amd(settings: &Settings) -> Result<Vec<Box<dyn Device>>> {
    let devices = coxa_amd::open(trace_compilation)?;
    warn_of_cpu_settings(settings);
    // Finding fewer is no error. The count also tells Coxa's own HSA library how many GPUs to show, and this device
    // may have left some of those out.
    let wanted = settings.device_count.map_or(devices.len(), |count| count as usize);
    Ok(boxed(devices.into_iter().take(wanted)))
}

fn warn_of_cpu_settings(settings: &Settings) {
    if settings.timeout.is_some() || settings.memory_bytes.is_some() || settings.whole_waves {
        diagnostics::print_warning("--timeout, --memory and --whole-waves apply only to the CPU");
    }
}

fn boxed(devices: impl IntoIterator<Item: Device>) -> Vec<Box<dyn Device>> {
    devices.into_iter().map(|device| Box::new(device) as Box<dyn Device>).collect()
}

fn trace_compilation(kernel: &str, duration: Duration) {
    if let Some(start) = Instant::now().checked_sub(duration).filter(|_| trace::is_on()) {
        trace::span(Track::Thread, "compile", &format!("compile {}", display_name(kernel)), "", start);
    }
}
