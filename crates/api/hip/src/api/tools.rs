//! Finding entry points by name, and the hooks of profilers and debuggers.

use std::sync::LazyLock;

use coxa_runtime::{Result, ensure, error};
use rustc_hash::FxHashMap;

use crate::caller::{Address, Pointer, Text};
use crate::{Entry, Export, Major, call, exports};

const USE_TRACE: &str = "accepted and ignored; `coxa run --trace` records a timeline";
const NO_IDS: &str = "always \"unknown\": Coxa gives no operation a number";
const UNKNOWN: &std::ffi::CStr = c"unknown";

pub const ENTRIES: &[Entry] = &[
    api!(hipGetProcAddress, "6.1", |name: Text,
                                    function: Pointer<Address>,
                                    version: i32,
                                    flags: u64,
                                    status: Pointer<u32>| {
        find(name, function, major_asked(version), flags == PER_THREAD_STREAM, status)
    }),
    api!(
        hipGetDriverEntryPoint,
        "7.1",
        twin = "7.1",
        |name: Text, function: Pointer<Address>, flags: u64, status: Pointer<u32>| {
            ensure!(flags <= PER_THREAD_STREAM, InvalidValue, "{flags} is not a choice of default stream");
            let per_thread = flags == PER_THREAD_STREAM || (flags == 0 && call::is_per_thread());
            find(name, function, call::major(), per_thread, status)
        }
    ),
    api!(hipProfilerStart, "4.2", || Ok(())).note(USE_TRACE),
    api!(hipProfilerStop, "4.2", || Ok(())).note(USE_TRACE),
    api!(hipRegisterApiCallback, "4.2", || Ok(())).note(USE_TRACE),
    api!(hipRemoveApiCallback, "4.2", || Ok(())).note(USE_TRACE),
    api!(hipRegisterActivityCallback, "4.2", || Ok(())).note(USE_TRACE),
    api!(hipRemoveActivityCallback, "4.2", || Ok(())).note(USE_TRACE),
    value_api!(hipRegisterTracerCallback, "5.3", (), (), || Ok(())).note(USE_TRACE),
    value_api!(hipInitActivityCallback, "4.2", (), (), || Ok(())).note(USE_TRACE),
    value_api!(hipEnableActivityCallback, "4.2", bool, false, || Ok(false)).note(USE_TRACE),
    value_api!(hipApiName, "4.2", Text, Text(0), |_id: u32| Ok(Text(UNKNOWN.as_ptr() as u64))).note(NO_IDS),
    value_api!(hipGetCmdName, "4.2", Text, Text(0), |_id: u32| Ok(Text(UNKNOWN.as_ptr() as u64)))
        .note(NO_IDS),
    value_api!(amd_dbgapi_get_build_id, "4.5", usize, 0, || Ok(0)),
    value_api!(amd_dbgapi_get_git_hash, "4.5", Text, Text(0), || Ok(Text(UNKNOWN.as_ptr() as u64))),
    value_api!(amd_dbgapi_get_build_name, "4.5", Text, Text(0), || {
        Ok(Text(concat!("Coxa ", env!("CARGO_PKG_VERSION"), "\0").as_ptr() as u64))
    }),
    value_api!(__hipGetPCH, "4.2", (), (), |header: Pointer<Address>, bytes: Pointer<u32>| {
        header.write(0).and(bytes.write(0))
    })
    .note("gives no precompiled header"),
    value_api!(__gnu_f2h_ieee, "4.2", u16, 0, |value: f32| Ok(half::f16::from_f32(value).to_bits())),
    value_api!(__gnu_h2f_ieee, "4.2", f32, 0.0, |bits: u16| Ok(half::f16::from_bits(bits).to_f32())),
];

const PER_THREAD_STREAM: u64 = 2;

/// Programs write the version as 600, or as `hipRuntimeGetVersion` gives it.
fn major_asked(version: i32) -> Major {
    match if version >= 10_000_000 { version / 10_000_000 } else { version / 100 } {
        ..=5 => Major::Hip5,
        6 => Major::Hip6,
        _ => Major::Hip7,
    }
}

/// `names` decides only which structure layout a name means. The function is that of the caller's library.
fn find(
    name: Text,
    function: Pointer<Address>,
    names: Major,
    per_thread: bool,
    status: Pointer<u32>,
) -> Result<()> {
    static BY_NAME: LazyLock<FxHashMap<String, Export>> =
        LazyLock::new(|| exports().map(|export| (export.name.clone(), export)).collect());
    let name = name.name()?;
    let suffixes = [("_spt", per_thread), ("R0600", names >= Major::Hip6), ("", true)];
    let mut wanted = suffixes.into_iter().filter(|&(_, applies)| applies);
    let found = wanted.find_map(|(suffix, _)| BY_NAME.get(&format!("{name}{suffix}")));
    function.write(found.map_or(0, |export| export.function(Some(call::major())) as u64))?;
    status.write_unless_null(found.is_none().into())?;
    found.map(drop).ok_or_else(|| error!(InvalidValue, "there is no function named `{name}`").quiet())
}
