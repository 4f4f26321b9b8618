//! The spellings that each setting takes and refuses, and the tables in `docs/command.md`.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fmt::Debug;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use coxa_host::settings::*;
use coxa_isa::{Target, TargetFeatures, TargetId};

/// Each text gives `value`, and so does the spelling that the command passes on.
#[track_caller]
fn takes<T: Clone + Debug + PartialEq + Sync>(setting: &Setting<T>, value: T, texts: &[&str]) {
    for text in texts {
        assert_eq!(setting.parse("it", text.as_ref()).unwrap(), value, "{text:?}");
        let canonical = setting.canonical("it", text.as_ref()).unwrap();
        assert_eq!(setting.parse("it", &canonical).unwrap(), value, "{text:?} as {canonical:?}");
    }
}

#[track_caller]
fn refuses(setting: &dyn AnySetting, wanted: &str, texts: &[&str]) {
    for text in texts {
        let message = setting.canonical("it", text.as_ref()).expect_err(text).to_string();
        assert!(message.starts_with(&format!("it is `{text}`, and must be {wanted}")), "{message}");
    }
}

#[test]
fn sizes_are_binary_and_positive_and_do_not_overflow() {
    takes(
        &MEMORY,
        Some(8 << 30),
        &["8G", "8g", "8GB", "8gb", "8GiB", "8Gi", "8 GB", " 8G\r", "+8G", "8192M"],
    );
    takes(&MEMORY, Some(3 << 29), &["1.5g", "1.5G", "1536m"]);
    takes(&MEMORY, Some(4096), &["4096", "4096B", "4k", "4KiB"]);
    takes(&MEMORY, Some(3 << 20), &["3m"]);
    takes(&MEMORY, Some(1 << 39), &[".5T"]);
    takes(&MEMORY, Some(102), &["0.1K"]);
    takes(&MEMORY, Some(u64::MAX), &["18446744073709551615"]);
    let wanted = "a size such as 512M or 8G";
    refuses(
        &MEMORY,
        wanted,
        &["", "banana", "G", "9X", "8iB", "8GG", "1,5G", "1.5", "nan", "nan G", "inf G"],
    );
    refuses(&MEMORY, wanted, &["0", "0G", "0.0G", "0.0001K", "-1", "-1G", "-0.5G"]);
    refuses(&MEMORY, wanted, &["99999999T", "16777216.0T", "18446744073709551616", "1e300G"]);
}

#[test]
fn times_are_positive_and_do_not_overflow() {
    takes(
        &TIMEOUT,
        Some(Duration::from_secs(60)),
        &["60", "60s", "60 S", "1m", "1min", "6e1", "60000ms", "60\r"],
    );
    takes(&TIMEOUT, Some(Duration::from_millis(250)), &["0.25", ".25s", "250ms"]);
    takes(&TIMEOUT, Some(Duration::from_secs(5400)), &["1.5h", "90 minutes"]);
    let wanted = "a number of seconds above 0";
    refuses(&TIMEOUT, wanted, &["0", "0s", "-1", "-1s", "1e-30", "nan", "nan s", "inf", "1e300"]);
    refuses(&TIMEOUT, wanted, &["soon", "s", "5x", "1,5", "1m30s"]);
}

#[test]
fn a_target_takes_the_feature_suffixes_that_it_has() {
    let id = |name, sramecc, xnack| {
        Target::from_name(name).map(|target| TargetId { target, features: TargetFeatures { sramecc, xnack } })
    };
    takes(&GFX, id("gfx90a", None, None), &["gfx90a", "GFX90A", " gfx90a\r", "gfx90a:"]);
    takes(&GFX, id("gfx90a", None, Some(true)), &["gfx90a:xnack+"]);
    takes(&GFX, id("gfx90a", Some(true), Some(false)), &["gfx90a:sramecc+:xnack-", "gfx90a:xnack-:sramecc+"]);
    takes(&GFX, id("gfx1010", None, Some(false)), &["gfx1010:XNACK-"]);
    takes(&GFX, id("gfx1100", None, None), &["gfx1100:xnack-", "gfx1100:sramecc-:xnack-"]);
    refuses(
        &GFX,
        "a processor such as gfx90a or gfx1100: one of gfx700, ",
        &["gfx90", "gfx9-generic", ":xnack+"],
    );
    refuses(&GFX, "gfx1100 alone", &["gfx1100:xnack+"]);
    refuses(&GFX, "gfx803 alone", &["gfx803:xnack+"]);
    refuses(&GFX, "gfx900, alone or with `:xnack+` or `:xnack-`", &["gfx900:sramecc+"]);
    refuses(&GFX, "gfx90a, alone or with", &["gfx90a:xnack", "gfx90a:fast+", "gfx90a:xnack+:xnack-"]);
}

#[test]
fn switches_names_and_numbers_ignore_case_and_white_space() {
    takes(&HSA, true, &["1", "true", "TRUE", "Yes", "on", " 1\r"]);
    takes(&HSA, false, &["0", "false", "False", "no", "OFF"]);
    refuses(&PERF_MAP, "0 or 1", &["2", "maybe"]);
    takes(&DEVICE, DeviceKind::Nvidia, &["nvidia", "NVIDIA "]);
    refuses(&DEVICE, "cpu, nvidia or amd", &["gpu"]);
    refuses(&ENGINE, "auto, interpret or compile", &["jit"]);
    takes(&SIMD, Some(SimdLevel::Avx2), &["avx2", "AVX2"]);
    refuses(&SIMD, "sse, avx2 or avx512", &["avx"]);
    takes(&DEVICES, Some(64), &["64", "064", " 64\r"]);
    refuses(&DEVICES, "a number from 1 to 64", &["0", "65", "-1", "1.5", "4294967297"]);
    refuses(&THREADS, "a number from 1 to 4096", &["5000"]);
    takes(&HIP_VERSION, 7, &["7"]);
    refuses(&HIP_VERSION, "5, 6 or 7", &["4", "6.4"]);
}

#[test]
fn a_path_keeps_its_spaces_case_and_bytes() {
    takes(&CACHE, Some(" My Cache ".into()), &[" My Cache ", " My Cache \r"]);
    let not_utf8 = OsStr::from_bytes(b"caf\xe9");
    assert_eq!(CACHE.parse("it", not_utf8).unwrap().unwrap(), not_utf8);
    assert!(MEMORY.parse("it", not_utf8).is_err());
}

#[test]
fn no_value_of_amds_variables_is_refused() {
    takes(&HIP_LAUNCH_BLOCKING, true, &["1", "true"]);
    takes(&HIP_LAUNCH_BLOCKING, false, &["0", "", "banana"]);
    takes(&AMD_LOG_LEVEL, 3, &[" 3"]);
    takes(&AMD_LOG_LEVEL, 0, &["", "-1", "all"]);
    for setting in ALL.iter().filter(|setting| setting.description().audience == Audience::Amd) {
        assert!(setting.canonical("it", "?".as_ref()).is_ok());
    }
}

#[test]
fn no_two_settings_share_a_name() {
    let mut seen = HashSet::new();
    for description in ALL.iter().map(|setting| setting.description()) {
        assert!(seen.insert(description.variable) && description.option.is_none_or(|it| seen.insert(it)));
        if description.audience != Audience::Internal {
            assert_eq!(description.variable.starts_with("COXA_"), description.audience == Audience::Users);
        }
    }
}

fn coxa_row(setting: &dyn AnySetting) -> String {
    let Description { variable, help, option, page, .. } = setting.description();
    let option = option.map(|name| format!("`--{name}`")).unwrap_or_default();
    let more = page.map(|page| format!(" ([more]({page}))")).unwrap_or_default();
    let choices = setting.choices().into_iter().filter(|(_, help)| !help.is_empty());
    let choices: String = choices.map(|(name, help)| format!("<br>`{name}`: {help}")).collect();
    let (values, default) = match setting.kind() {
        Kind::Switch => ("on or off".into(), "off".into()),
        _ => (setting.wanted(), setting.default_text().unwrap_or("none".into())),
    };
    format!("| {option} | `{variable}` | {help}{more}{choices} | {values} | {default} |\n")
}

fn amd_row(setting: &dyn AnySetting) -> String {
    format!("| `{}` | {} |\n", setting.description().variable, setting.description().help)
}

#[test]
fn the_docs_list_every_setting() {
    const START: &str =
        "<!-- Generated from the settings by `UPDATE_DOCS=1 cargo test -p coxa-host --test settings`. -->\n";
    const END: &str = "<!-- End of the generated part. -->\n";
    let rows = |audience, row: fn(&dyn AnySetting) -> String| -> String {
        ALL.iter().filter(|setting| setting.description().audience == audience).map(|&it| row(it)).collect()
    };
    let tables = format!(
        "| Option | Variable | Meaning | Values | Default |\n|---|---|---|---|---|\n{}\n\
         Coxa also honours these variables of AMD's runtime, and refuses no value of theirs.\n\n\
         | Variable | Meaning |\n|---|---|\n{}",
        rows(Audience::Users, coxa_row),
        rows(Audience::Amd, amd_row),
    );
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../docs/command.md");
    let page = fs::read_to_string(&path).unwrap();
    let before = page.split_once(START).unwrap().0;
    let after = page.split_once(END).unwrap().1;
    let current = format!("{before}{START}\n{tables}\n{END}{after}");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == current, "docs/command.md is out of date:\n{START}");
}
