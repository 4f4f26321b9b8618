//! The name of a processor, as compilers and `rocminfo` spell it: `gfx90a`, `gfx90a:sramecc+:xnack-`.

use std::ffi::{OsStr, OsString};

use coxa_isa::{Feature, Target};

use super::syntax::{Kind, Syntax, alternatives, normalize};

const FEATURES: [(&str, Feature); 2] =
    [("sramecc", Feature::SrameccSupport), ("xnack", Feature::XnackSupport)];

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
        let mut unnamed = FEATURES.to_vec();
        for suffix in text.split(':').skip(1).filter(|suffix| !suffix.is_empty()) {
            let name = suffix.strip_suffix(['+', '-'])?;
            let (_, feature) = unnamed.remove(unnamed.iter().position(|&(known, _)| known == name)?);
            // It is true of any processor that a feature which it lacks is off.
            if suffix.ends_with('+') && !target.has(feature) {
                return None;
            }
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
            return format!("{}: one of {}", self.wanted(), alternatives(Target::processors()));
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
        Target::processors().map(|target| (target.name().into(), "")).collect()
    }
}

fn named_processor(text: &str) -> Option<Target> {
    let name = text.split(':').next()?;
    Target::processors().find(|target| target.name() == name)
}

/// The features that can be turned on.
fn features(target: Target) -> Vec<&'static str> {
    FEATURES.into_iter().filter_map(|(name, feature)| target.has(feature).then_some(name)).collect()
}
