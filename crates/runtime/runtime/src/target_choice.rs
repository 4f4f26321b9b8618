//! Which processor a device claims to be.

use std::sync::Once;

use coxa_host::settings::{GFX, HSA_OVERRIDE_GFX_VERSION, HSA_XNACK, PROGRAM_GFX};
use coxa_isa::{Feature, IsaVersion, Target, TargetId};

use crate::diagnostics::print_warning;

/// What a device reports when neither the user nor the program names a processor.
const DEFAULT_TARGET: &str = "gfx90a";

/// The target that the variables name, else the best of those that the process has code for.
pub fn chosen_target(carried: impl FnOnce() -> Vec<Target>) -> TargetId {
    let named = GFX.value().or_else(|| overriding_target().map(TargetId::from));
    let mut id = named.unwrap_or_else(|| preferred_target(&carried()).into());
    if HSA_XNACK.value() && id.target.has(Feature::XnackSupport) {
        id.features.xnack.get_or_insert(true);
    }
    id.completed()
}

/// The processor to report to a program that carries code for `carried`.
pub fn preferred_target(carried: &[Target]) -> Target {
    let default = PROGRAM_GFX.value().map(|id| id.target).or(Target::from_name(DEFAULT_TARGET));
    let default = default.expect("the default is a known target");
    let nearest = carried.iter().min_by_key(|target| (target.is_generic(), target.distance(default)));
    // No hardware has a generic name, and host code would not know one.
    nearest.map_or(default, |target| target.processor())
}

fn overriding_target() -> Option<Target> {
    static WARNED: Once = Once::new();
    let text = HSA_OVERRIDE_GFX_VERSION.value().filter(|text| !text.trim().is_empty())?;
    let target = processor_of_version(&text);
    if target.is_none() {
        WARNED.call_once(|| {
            print_warning(format_args!(
                "{} is `{}`, and is ignored; it must be a processor's version, such as 10.3.0 for gfx1030 or \
                 9.0.10 for gfx90a",
                HSA_OVERRIDE_GFX_VERSION.variable(),
                text.escape_debug()
            ));
        });
    }
    target
}

fn processor_of_version(text: &str) -> Option<Target> {
    let numbers: Vec<u8> = text.trim().split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let [major, minor, stepping] = numbers.try_into().ok()?;
    Target::processors().find(|target| target.isa_version() == IsaVersion { major, minor, stepping })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reported_processor_is_a_real_one_that_the_program_carries() {
        for (carried, wanted) in [
            ("gfx1100 gfx90a", "gfx90a"),
            ("gfx9-generic gfx1200", "gfx1200"),
            ("gfx11-generic", "gfx1100"),
            ("", "gfx90a"),
        ] {
            let carried: Vec<Target> = carried.split(' ').filter_map(Target::from_name).collect();
            assert_eq!(preferred_target(&carried).name(), wanted);
        }
    }

    #[test]
    fn a_version_is_three_decimal_numbers() {
        for (text, wanted) in [
            ("10.3.0", Some("gfx1030")),
            (" 9.0.10\r", Some("gfx90a")),
            ("9.0.a", None),
            ("11.0", None),
            ("11.0.0.0", None),
            ("6.0.0", None),
        ] {
            assert_eq!(processor_of_version(text).map(Target::name), wanted, "{text}");
        }
    }
}
