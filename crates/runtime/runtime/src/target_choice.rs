//! Which processor a device claims to be.

use coxa_isa::Target;

/// What a device reports when neither the user nor the program names a processor.
const DEFAULT_TARGET: &str = "gfx90a";

/// The processor to report to a program that carries code for `carried`.
pub fn preferred_target(carried: &[Target]) -> Target {
    let default = Target::from_name(DEFAULT_TARGET).expect("the default is a known target");
    let nearest = carried.iter().min_by_key(|target| (target.is_generic(), target.distance(default)));
    // No hardware has a generic name, and host code would not know one.
    nearest.map_or(default, |target| target.processor())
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
}
