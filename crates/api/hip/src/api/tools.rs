//! Finding entry points by name, and the hooks of profilers and debuggers.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Once};

use coxa_runtime::diagnostics::calls;
use coxa_runtime::{Result, ensure, error};
use rustc_hash::FxHashMap;

use crate::Support::{Full, Note};
use crate::api::device::VERSION_MAJOR_UNIT;
use crate::caller::{Address, Pointer, Text};
use crate::{AbiVersion, Entry, Export, call, exports};

c_numbers! {
    u64 {
        hipEnableDefault = 0,
        hipEnableLegacyStream = 1,
        hipEnablePerThreadDefaultStream = 2,
    }
    u32 {
        hipDriverEntryPointSuccess = 0,
        hipDriverEntryPointSymbolNotFound = 1,
    }
}

const NEVER_CALLED: &str =
    "the callback is never called, and the first such call warns; `coxa run --trace` records a timeline";
const NO_BUILD: &str = "0 or \"unknown\": there is no AMD build to name";
const USE_TRACE: &str = "accepted and ignored; `coxa run --trace` records a timeline";
const NO_IDS: &str = "always \"unknown\": Coxa gives no operation a number";
const UNKNOWN: &std::ffi::CStr = c"unknown";

/// What `hipExtEnableLogging` turns on.
static CHOSEN_LOG_LEVEL: AtomicU32 = AtomicU32::new(calls::LOG_CALLS);

pub const ENTRIES: &[Entry] = &[
    api!(
        hipGetProcAddress,
        "6.1",
        Full,
        spt = "7.2",
        |name: Text, function: Pointer<Address>, version: i32, flags: u64, status: Pointer<u32>| {
            find(name, function, version_asked(version), is_per_thread(flags), status)
        }
    ),
    api!(
        hipGetDriverEntryPoint,
        "7.1",
        Full,
        spt = "7.1",
        |name: Text, function: Pointer<Address>, flags: u64, status: Pointer<u32>| {
            let is_known =
                matches!(flags, hipEnableDefault | hipEnableLegacyStream | hipEnablePerThreadDefaultStream);
            ensure!(is_known, InvalidValue, "{flags} is not a choice of default stream");
            find(name, function, call::abi_version(), is_per_thread(flags), status)
        }
    ),
    api!(hipExtEnableLogging, "7.2", Full, || {
        calls::set_log_level(CHOSEN_LOG_LEVEL.load(Relaxed));
        Ok(())
    }),
    api!(hipExtDisableLogging, "7.2", Full, || {
        calls::set_log_level(0);
        Ok(())
    }),
    api!(
        hipExtSetLoggingParams,
        "7.2",
        Note(
            "the level acts as `AMD_LOG_LEVEL` does once logging is enabled; the size and the mask are ignored"
        ),
        |level: usize| {
            CHOSEN_LOG_LEVEL.store(level.try_into().unwrap_or(u32::MAX), Relaxed);
            Ok(())
        }
    ),
    value_api!(
        __hipOnError,
        "4.2",
        Note("a place for a debugger's breakpoint, which Coxa never reaches"),
        (),
        (),
        || Ok(())
    ),
    api!(hipProfilerStart, "4.2", Note(USE_TRACE), || Ok(())),
    api!(hipProfilerStop, "4.2", Note(USE_TRACE), || Ok(())),
    api!(hipRegisterApiCallback, "4.2", Note(NEVER_CALLED), || ignore_callback()),
    api!(hipRemoveApiCallback, "4.2", Note(USE_TRACE), || Ok(())),
    api!(hipRegisterActivityCallback, "4.2", Note(NEVER_CALLED), || ignore_callback()),
    api!(hipRemoveActivityCallback, "4.2", Note(USE_TRACE), || Ok(())),
    value_api!(hipRegisterTracerCallback, "5.3", Note(NEVER_CALLED), (), (), || ignore_callback()),
    value_api!(hipInitActivityCallback, "4.2", Note(USE_TRACE), (), (), || Ok(())),
    value_api!(hipEnableActivityCallback, "4.2", Note(USE_TRACE), bool, false, || Ok(false)),
    value_api!(hipApiName, "4.2", Note(NO_IDS), Text, Text(0), |_id: u32| Ok(Text(UNKNOWN.as_ptr() as u64))),
    value_api!(hipGetCmdName, "4.2", Note(NO_IDS), Text, Text(0), |_id: u32| Ok(Text(
        UNKNOWN.as_ptr() as u64
    ))),
    value_api!(amd_dbgapi_get_build_id, "4.5", Note(NO_BUILD), usize, 0, || Ok(0)),
    value_api!(amd_dbgapi_get_git_hash, "4.5", Note(NO_BUILD), Text, Text(0), || Ok(Text(
        UNKNOWN.as_ptr() as u64
    ))),
    value_api!(amd_dbgapi_get_build_name, "4.5", Full, Text, Text(0), || {
        Ok(Text(concat!("Coxa ", env!("CARGO_PKG_VERSION"), "\0").as_ptr() as u64))
    }),
    value_api!(
        __hipGetPCH,
        "4.2",
        Note("gives no precompiled header"),
        (),
        (),
        |header: Pointer<Address>, bytes: Pointer<u32>| { header.write(0).and(bytes.write(0)) }
    ),
    value_api!(__gnu_f2h_ieee, "4.2", Full, u16, 0, |value: f32| Ok(half::f16::from_f32(value).to_bits())),
    value_api!(__gnu_h2f_ieee, "4.2", Full, f32, 0.0, |bits: u16| Ok(half::f16::from_bits(bits).to_f32())),
];

fn is_per_thread(flags: u64) -> bool {
    flags == hipEnablePerThreadDefaultStream || (flags == hipEnableDefault && call::is_spt())
}

/// A profiler would otherwise report an empty run with no hint of why.
fn ignore_callback() -> Result<()> {
    static WARNED: Once = Once::new();
    call::warn_once(
        &WARNED,
        "Coxa never calls a profiler's callbacks; `coxa run --trace FILE` records a timeline",
    );
    Ok(())
}

/// Programs write the version as 600 for 6.0, or as `hipRuntimeGetVersion` gives it.
fn version_asked(version: i32) -> AbiVersion {
    const SHORT_MAJOR_UNIT: i32 = 100;
    match version / if version >= VERSION_MAJOR_UNIT { VERSION_MAJOR_UNIT } else { SHORT_MAJOR_UNIT } {
        ..=5 => AbiVersion::Hip5,
        6 => AbiVersion::Hip6,
        _ => AbiVersion::Hip7,
    }
}

/// `asked` only decides whether a name means its `R0600` form. The function has the caller's own ABI version.
fn find(
    name: Text,
    function: Pointer<Address>,
    asked: AbiVersion,
    per_thread: bool,
    status: Pointer<u32>,
) -> Result<()> {
    static BY_NAME: LazyLock<FxHashMap<String, Export>> =
        LazyLock::new(|| exports().map(|export| (export.name.clone(), export)).collect());
    let name = name.name()?;
    let suffixes = [("_spt", per_thread), ("R0600", asked >= AbiVersion::Hip6), ("", true)];
    let mut wanted = suffixes.into_iter().filter(|&(_, applies)| applies);
    let found = wanted.find_map(|(suffix, _)| BY_NAME.get(&format!("{name}{suffix}")));
    function.write(found.map_or(0, |export| export.function(Some(call::abi_version())) as u64))?;
    status.write_unless_null(if found.is_some() {
        hipDriverEntryPointSuccess
    } else {
        hipDriverEntryPointSymbolNotFound
    })?;
    found.map(drop).ok_or_else(|| error!(InvalidValue, "there is no function named `{name}`").quiet())
}
