//! The options of `hiprtcCompileProgram`. Most are clang's own.

use std::ffi::OsString;

use coxa_isa::Target;

use crate::error::{Result, RtcError};

const TARGET_OPTIONS: [&str; 4] = ["--offload-arch=", "--gpu-architecture=", "--cuda-gpu-arch=", "-mcpu="];
/// These ask for things that have no effect on the result.
const IGNORED: [&str; 3] = ["-hip-pch", "--save-temps", "-save-temps"];

#[derive(Hash)]
pub(crate) struct Options {
    pub processor: Target,
    /// The processor with its features, as in `gfx90a:xnack-`.
    pub target_id: String,
    pub for_clang: Vec<OsString>,
}

impl Options {
    /// The first option that names a target wins, and with none it is `device`.
    pub fn parse(options: &[OsString], device: impl FnOnce() -> Target) -> Result<Self> {
        let mut target_id = None;
        let mut for_clang = Vec::new();
        for option in options {
            let text = option.to_string_lossy();
            match TARGET_OPTIONS.iter().find_map(|prefix| text.strip_prefix(prefix)) {
                Some("native") => {}
                Some(named) => drop(target_id.get_or_insert(named.to_owned())),
                None if text.is_empty() || IGNORED.contains(&&*text) => {}
                None => for_clang.push(option.clone()),
            }
        }
        let target_id = target_id.unwrap_or_else(|| device().name().into());
        let processor =
            Target::from_name(target_id.split(':').next().unwrap_or_default()).ok_or_else(|| {
                RtcError::InvalidOption(format!(
                    "`{target_id}` is not a target that Coxa runs; leave the option out to compile for the device"
                ))
            })?;
        Ok(Self { processor, target_id, for_clang })
    }

    /// Whether the last of `on` and `off` to be given is `on`.
    pub fn is_on(&self, on: &str, off: &str) -> bool {
        self.for_clang.iter().rfind(|&option| option == on || option == off).is_some_and(|last| last == on)
    }
}
