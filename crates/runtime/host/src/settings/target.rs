//! The name of a processor, as compilers and `rocminfo` spell it: `gfx90a`, `gfx90a:sramecc+:xnack-`.

use std::ffi::{OsStr, OsString};

use coxa_isa::{Generation, Target};

use super::syntax::{Kind, Syntax, alternatives, normalize};

/// Feature suffixes are checked and then dropped, because Coxa runs code built for either mode of each feature.
pub(super) struct Processor;

impl Syntax for Processor {
    type Value = Target;

    fn kind(&self) -> Kind {
        Kind::Other("TARGET")
    }

    fn parse(&self, text: &OsStr) -> Option<Target> {
        let text = normalize(text)?;
        let target = named_processor(&text)?;
        let mut unnamed = features(target);
        for suffix in text.split(':').skip(1).filter(|suffix| !suffix.is_empty()) {
            let feature = suffix.strip_suffix(['+', '-'])?;
            unnamed.remove(unnamed.iter().position(|&name| name == feature)?);
        }
        Some(target)
    }

    fn format(&self, target: &Target) -> OsString {
        target.name().into()
    }

    fn wanted(&self) -> String {
        "a processor such as gfx90a or gfx1100".into()
    }

    fn wanted_in_place_of(&self, refused: &OsStr) -> String {
        let Some(target) = normalize(refused).and_then(|text| named_processor(&text)) else {
            return format!("{}: one of {}", self.wanted(), alternatives(processors()));
        };
        let suffixes: Vec<_> =
            features(target).iter().map(|name| format!("`:{name}+` or `:{name}-`")).collect();
        if suffixes.is_empty() {
            format!("{target} alone, since it has no feature to choose")
        } else {
            format!("{target}, alone or with {}", suffixes.join(" and "))
        }
    }

    fn choices(&self) -> Vec<(String, &'static str)> {
        processors().map(|target| (target.name().into(), "")).collect()
    }
}

/// No hardware has a generic target's name, so no device can report one.
fn processors() -> impl Iterator<Item = Target> {
    Target::ALL.iter().copied().filter(|target| !target.is_generic())
}

fn named_processor(text: &str) -> Option<Target> {
    let name = text.split(':').next()?;
    processors().find(|target| target.name() == name)
}

/// The features that can follow the processor's name.
fn features(target: Target) -> Vec<&'static str> {
    let supports_xnack = target.generation() == Generation::Gfx9 || target.name().starts_with("gfx101");
    let features = [("sramecc", target.supports_sram_ecc()), ("xnack", supports_xnack)];
    features.into_iter().filter_map(|(name, is_supported)| is_supported.then_some(name)).collect()
}
