//! The variables that configure a run.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use coxa_cpu::executor::Mode;
use coxa_isa::Target;
use coxa_runtime::{Result, error};

#[derive(Clone, Debug)]
pub struct Settings {
    pub device: String,
    pub target: Option<Target>,
    pub device_count: Option<u32>,
    pub engine: Mode,
    pub whole_waves: bool,
    pub threads: Option<usize>,
    pub memory_bytes: Option<u64>,
    pub timeout: Option<Duration>,
    pub trace: Option<PathBuf>,
    pub launches_block: bool,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let count =
            |limit: u32| move |text: &str| text.parse().ok().filter(|count| (1..=limit).contains(count));
        Ok(Self {
            device: variable("COXA_DEVICE", "a name", |text| Some(text.to_owned()))?.unwrap_or("cpu".into()),
            target: variable("COXA_GFX", "a processor such as gfx90a or gfx1100", parse_target)?,
            device_count: variable("COXA_DEVICES", "a number from 1 to 64", count(64))?,
            engine: variable("COXA_ENGINE", "auto, interpret or compile", parse_mode)?.unwrap_or_default(),
            whole_waves: variable("COXA_WHOLE_WAVES", "0 or 1", parse_switch)?.unwrap_or(false),
            threads: variable("COXA_THREADS", "a number from 1 to 4096", count(4096))?
                .map(|count| count as usize),
            memory_bytes: variable("COXA_MEMORY", "a size such as 512M or 8G", parse_size)?,
            timeout: variable("COXA_TIMEOUT", "a number of seconds above 0", parse_seconds)?,
            trace: env::var_os("COXA_TRACE").filter(|path| !path.is_empty()).map(PathBuf::from),
            launches_block: env::var("HIP_LAUNCH_BLOCKING")
                .is_ok_and(|text| parse_switch(&text) == Some(true)),
        })
    }
}

/// An empty variable counts as unset. One that `parse` rejects is an error that says what is `wanted`.
pub fn variable<T>(name: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(text) = env::var_os(name).filter(|text| !text.is_empty()) else { return Ok(None) };
    match text.to_str().and_then(parse) {
        Some(value) => Ok(Some(value)),
        None => Err(error!(NotInitialized, "{name} is `{}`, and must be {wanted}", text.display())),
    }
}

fn parse_target(text: &str) -> Option<Target> {
    Target::from_name(text.split(':').next()?).filter(|target| !target.is_generic())
}

fn parse_mode(text: &str) -> Option<Mode> {
    match text {
        "auto" => Some(Mode::Auto),
        "interpret" => Some(Mode::Interpret),
        "compile" => Some(Mode::Compile),
        _ => None,
    }
}

fn parse_switch(text: &str) -> Option<bool> {
    match text {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

fn parse_size(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let shift = match text[digits.len()..].to_ascii_uppercase().as_str() {
        "" => 0,
        "K" => 10,
        "M" => 20,
        "G" => 30,
        "T" => 40,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(1 << shift).filter(|&bytes| bytes > 0)
}

fn parse_seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok().filter(|duration| !duration.is_zero())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_times_are_positive_and_do_not_overflow() {
        assert_eq!(["4096", "3m", "2G"].map(parse_size), [Some(4096), Some(3 << 20), Some(2 << 30)]);
        assert_eq!(["0", "G", "-1", "1.5G", "9X", "99999999T"].map(parse_size), [None; 6]);
        assert_eq!(parse_seconds("0.25"), Some(Duration::from_millis(250)));
        assert_eq!(["0", "-1", "nan", "1e300", "soon"].map(parse_seconds), [None; 5]);
    }
}
