//! The options that set the runtime's `COXA_*` variables.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::{self, PathBuf};

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use coxa_isa::Target;

use crate::environment::Variables;

/// An option that is left out leaves its variable as it is.
#[derive(clap::Args)]
pub struct RuntimeOptions {
    /// Where kernels run [default: cpu] [env: COXA_DEVICE]
    #[arg(long, value_enum)]
    device: Option<DeviceKind>,

    /// Stand in for HSA, below the system's own HIP runtime; with `--device amd`, below Coxa's [env: COXA_HSA=1]
    #[arg(long)]
    hsa: bool,

    /// The AMD GPU that the device reports being [default: one that the program has code for, else gfx90a]
    /// [env: COXA_GFX]
    #[arg(long, value_name = "TARGET", value_parser = target_parser(), hide_possible_values = true)]
    gfx: Option<Target>,

    /// How many devices the program sees [default: 1] [env: COXA_DEVICES]
    #[arg(long, value_name = "N")]
    devices: Option<NonZeroU32>,

    /// How kernels run on the CPU [default: auto] [env: COXA_ENGINE]
    #[arg(long, value_enum)]
    engine: Option<Engine>,

    /// Run each wave in one piece, not in strips; it changes the speed and not the result
    /// [env: COXA_WHOLE_WAVES=1]
    #[arg(long)]
    whole_waves: bool,

    /// CPU threads for kernels [default: one for each core] [env: COXA_THREADS]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroU32>,

    /// Memory of each device, as in 512M or 8G [env: COXA_MEMORY]
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,

    /// End a kernel that runs this long, and say where its waves were [env: COXA_TIMEOUT]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<f64>,

    /// Write a timeline that Perfetto opens [env: COXA_TRACE]
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// The HIP version that plain `libamdhip64.so` stands for [default: 6] [env: COXA_HIP_VERSION]
    #[arg(long, value_name = "MAJOR", value_parser = ["5", "6", "7"])]
    hip_version: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DeviceKind {
    Cpu,
    Nvidia,
    /// It has run only against Coxa's own HSA library, never on an AMD GPU
    Amd,
}

#[derive(Clone, Copy, ValueEnum)]
enum Engine {
    /// Interpret at first, and compile in the background once a kernel has run long enough
    Auto,
    /// Never compile
    Interpret,
    /// Compile before the first launch, and fail it if that fails
    Compile,
}

impl RuntimeOptions {
    pub fn serves_hsa(&self) -> bool {
        self.hsa || std::env::var_os("COXA_HSA").is_some_and(|text| text == "1")
    }

    pub fn serves_hip(&self) -> bool {
        let is_named = || std::env::var_os("COXA_DEVICE").is_some_and(|text| text == "amd");
        !self.serves_hsa() || self.device.map_or_else(is_named, |device| device == DeviceKind::Amd)
    }

    pub fn variables(&self) -> anyhow::Result<Variables> {
        fn text(value: Option<impl ToString>) -> Option<OsString> {
            value.map(|value| value.to_string().into())
        }
        // The program may change its folder before it first calls HIP.
        let trace = self.trace.as_ref().map(path::absolute).transpose()?;
        let all = [
            ("COXA_DEVICE", text(self.device.as_ref().map(value_name))),
            ("COXA_GFX", text(self.gfx)),
            ("COXA_DEVICES", text(self.devices)),
            ("COXA_ENGINE", text(self.engine.as_ref().map(value_name))),
            ("COXA_WHOLE_WAVES", text(self.whole_waves.then_some(1))),
            ("COXA_THREADS", text(self.threads)),
            ("COXA_MEMORY", text(self.memory.as_ref())),
            ("COXA_TIMEOUT", text(self.timeout)),
            ("COXA_TRACE", trace.map(OsString::from)),
            ("COXA_HIP_VERSION", text(self.hip_version.as_ref())),
        ];
        Ok(all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}

pub fn value_name(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is skipped").get_name().to_owned()
}

/// Takes the name of a processor, and lists them all when it gets another.
pub fn target_parser() -> impl TypedValueParser<Value = Target> {
    let processors = Target::ALL.iter().filter(|target| !target.is_generic());
    PossibleValuesParser::new(processors.map(|target| target.name()))
        .map(|name| Target::from_name(&name).expect("the name came from the list of targets"))
}

fn parse_seconds(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds: &f64| seconds.is_finite() && *seconds > 0.0)
        .ok_or("expected a positive number")
}
