//! Every setting of Coxa's, declared once.
//!
//! A declaration gives a static such as [`THREADS`], which reads that one setting, and a field of [`Settings`],
//! which reads them all. The `coxa` command builds its options, help and completions from [`ALL`], and passes each
//! option to the libraries as its variable. The table in `docs/command.md` is generated from [`ALL`] too.

mod declaration;
mod syntax;
mod target;

use std::path::PathBuf;
use std::time::Duration;

use coxa_isa::TargetId;

use declaration::settings;
pub use declaration::{AnySetting, Audience, Description, InvalidValue, Setting, unwritable};
use syntax::{
    Count, Lenient, Name, NonZero, Number, OneOf, Optional, Path, Seconds, Size, Switch, Text, named_values,
};
pub use syntax::{Kind, Named};
use target::Processor;

// The doc comment is the help text. `option`, `when_unset`, `page` and `only_on` are optional: see `Description`.
settings! {
    Audience::Users => {
        /// Where kernels run
        DEVICE => device: DeviceKind {
            variable: "COXA_DEVICE",
            syntax: Name::new(),
            default: DeviceKind::Cpu,
            option: "device",
        }
        /// Stand in for HSA, below the system's own HIP runtime; with `--device amd`, below Coxa's
        HSA => hsa: bool {
            variable: "COXA_HSA",
            syntax: Switch,
            default: false,
            option: "hsa",
            page: "hsa.md",
        }
        /// Make Coxa's HSA library refuse, hang and abort where AMD's does
        HSA_STRICT => is_hsa_strict: bool {
            variable: "COXA_HSA_STRICT",
            syntax: Switch,
            default: false,
            option: "hsa-strict",
            page: "hsa.md#strict-mode",
        }
        /// The AMD GPU that the device reports being
        GFX => target: Option<TargetId> {
            variable: "COXA_GFX",
            syntax: Optional(Processor),
            default: None,
            option: "gfx",
            when_unset: "one that the program has code for, else gfx90a",
        }
        /// How many devices the program sees
        DEVICES => device_count: Option<u32> {
            variable: "COXA_DEVICES",
            syntax: Optional(Count { max: 64 }),
            default: None,
            option: "devices",
            when_unset: "one on the CPU, else every GPU",
        }
        /// How kernels run on the CPU
        ENGINE => engine: Engine {
            variable: "COXA_ENGINE",
            syntax: Name::new(),
            default: Engine::Auto,
            option: "engine",
            only_on: DeviceKind::Cpu,
        }
        /// Run each wave in one piece, not in strips; it changes the speed and not the result
        WHOLE_WAVES => whole_waves: bool {
            variable: "COXA_WHOLE_WAVES",
            syntax: Switch,
            default: false,
            option: "whole-waves",
            page: "meaning.md",
            only_on: DeviceKind::Cpu,
        }
        /// CPU threads for kernels
        THREADS => threads: Option<u32> {
            variable: "COXA_THREADS",
            syntax: Optional(Count { max: 4096 }),
            default: None,
            option: "threads",
            when_unset: "one for each core",
            only_on: DeviceKind::Cpu,
        }
        /// The memory of each CPU device
        MEMORY => memory_bytes: Option<u64> {
            variable: "COXA_MEMORY",
            syntax: Optional(Size),
            default: None,
            option: "memory",
            when_unset: "the machine's or the container's",
            only_on: DeviceKind::Cpu,
        }
        /// End a kernel that takes this long to translate or to run on the CPU with `hipErrorLaunchTimeOut`, and say
        /// where its waves were
        TIMEOUT => timeout: Option<Duration> {
            variable: "COXA_TIMEOUT",
            syntax: Optional(Seconds),
            default: None,
            option: "timeout",
            only_on: DeviceKind::Cpu,
        }
        /// End with status 1, in place of 0, if a kernel has faulted, failed an assert or timed out
        STRICT => is_strict: bool {
            variable: "COXA_STRICT",
            syntax: Switch,
            default: false,
            option: "strict",
            page: "ci.md#--strict",
        }
        /// Write a timeline of calls, copies, kernels, translations and compilations that Perfetto opens; a
        /// second process at the same time writes `FILE.PID`
        TRACE => trace: Option<PathBuf> {
            variable: "COXA_TRACE",
            syntax: Optional(Path::OutputFile),
            default: None,
            option: "trace",
        }
        /// The HIP version that plain `libamdhip64.so` stands for; unless this is given, a program's own copy of HIP 7
        /// under that name stands for 7
        HIP_VERSION => hip_version: u32 {
            variable: "COXA_HIP_VERSION",
            syntax: OneOf(&[5, 6, 7]),
            default: 6,
            option: "hip-version",
        }
        /// The widest vector instructions that compiled kernels may use
        SIMD => simd_limit: Option<SimdLevel> {
            variable: "COXA_SIMD",
            syntax: Optional(Name::new()),
            default: None,
            when_unset: "the widest that the CPU has",
            only_on: DeviceKind::Cpu,
        }
        /// List compiled kernels in `/tmp/perf-PID.map`, so that `perf` shows their names
        PERF_MAP => perf_map: bool {
            variable: "COXA_PERF_MAP",
            syntax: Switch,
            default: false,
            option: "perf-map",
            page: "profile.md#perf",
            only_on: DeviceKind::Cpu,
        }
        /// The cache of compiled kernels
        CACHE => cache: Option<PathBuf> {
            variable: "COXA_CACHE",
            syntax: Optional(Path::Folder),
            default: None,
            when_unset: "`coxa/kernels` in `XDG_CACHE_HOME` or `~/.cache`",
        }
        /// The `llc` or `clang` that compiles kernels
        LLC => llc: Option<PathBuf> {
            variable: "COXA_LLC",
            syntax: Optional(Path::File),
            default: None,
            when_unset: "the one that Coxa was installed with, else the newest on `PATH`",
        }
        /// The `clang` that hiprtc runs
        CLANG => clang: Option<PathBuf> {
            variable: "COXA_CLANG",
            syntax: Optional(Path::File),
            default: None,
            when_unset: "ROCm's own, else the system's",
            page: "hiprtc.md",
        }
        /// The gdb that `coxa debug` runs
        GDB => gdb: Option<PathBuf> {
            variable: "COXA_GDB",
            syntax: Optional(Path::File),
            default: None,
            when_unset: "the one on `PATH`",
            page: "debug.md",
        }
        /// The machine that Coxa's HSA library stands for
        HSA_MACHINE => hsa_machine: HsaMachine {
            variable: "COXA_HSA_MACHINE",
            syntax: Name::new(),
            default: HsaMachine::Current,
            page: "hsa.md#strict-mode",
        }
        /// The HSA library that `--device amd` opens
        HSA_LIBRARY => hsa_library: Option<PathBuf> {
            variable: "COXA_HSA_LIBRARY",
            syntax: Optional(Path::File),
            default: None,
            when_unset: "ROCm's own, else the system's",
            page: "amd.md",
        }
        /// The machine's own ROCm; `run` and `env` set it, because they replace `ROCM_PATH`
        ROCM => rocm: Option<PathBuf> {
            variable: "COXA_ROCM",
            syntax: Optional(Path::Folder),
            default: None,
        }
    }

    Audience::Amd => {
        /// With `1`, each launch waits for its kernel and returns the kernel's error
        HIP_LAUNCH_BLOCKING => launches_block: bool {
            variable: "HIP_LAUNCH_BLOCKING",
            syntax: Lenient(Switch),
            default: false,
        }
        /// From `1`, print the failures that are normally quiet or only counted; from `3`, print every call with its
        /// thread, arguments, result and time
        AMD_LOG_LEVEL => log_level: u32 {
            variable: "AMD_LOG_LEVEL",
            syntax: Lenient(Number),
            default: 0,
        }
        /// Pick and order devices, by number or as `GPU-UUID`, with commas between; the list ends at its first bad
        /// entry, and an empty one hides every device
        ROCR_VISIBLE_DEVICES => rocr_visible_devices: Option<String> {
            variable: "ROCR_VISIBLE_DEVICES",
            syntax: Optional(Text),
            default: None,
        }
        /// Pick in the same way from the devices that `ROCR_VISIBLE_DEVICES` leaves
        HIP_VISIBLE_DEVICES => hip_visible_devices: Option<String> {
            variable: "HIP_VISIBLE_DEVICES",
            syntax: Optional(Text),
            default: None,
        }
        /// Used in place of `HIP_VISIBLE_DEVICES` when that is unset
        CUDA_VISIBLE_DEVICES => cuda_visible_devices: Option<String> {
            variable: "CUDA_VISIBLE_DEVICES",
            syntax: Optional(Text),
            default: None,
        }
        /// The processor to report when `--gfx` names none, as a version: `10.3.0` for gfx1030, `9.0.10` for gfx90a
        HSA_OVERRIDE_GFX_VERSION => gfx_version: Option<String> {
            variable: "HSA_OVERRIDE_GFX_VERSION",
            syntax: Optional(Text),
            default: None,
        }
        /// Report XNACK as on, if the processor has it and `--gfx` does not say
        HSA_XNACK => has_xnack: bool {
            variable: "HSA_XNACK",
            syntax: NonZero,
            default: false,
        }
        /// More options for each of hiprtc's compilations, with spaces between
        HIPRTC_COMPILE_OPTIONS_APPEND => rtc_options: Option<String> {
            variable: "HIPRTC_COMPILE_OPTIONS_APPEND",
            syntax: Optional(Text),
            default: None,
        }
        /// [kpack archives](files.md#kpack-archives) to search in place of those that a library names, with colons
        /// between
        ROCM_KPACK_PATH => kpack_paths: Option<PathBuf> {
            variable: "ROCM_KPACK_PATH",
            syntax: Lenient(Optional(Path::File)),
            default: None,
        }
        /// Archives to search before those that a library names, unless `ROCM_KPACK_PATH` is set
        ROCM_KPACK_PATH_PREFIX => first_kpack_paths: Option<PathBuf> {
            variable: "ROCM_KPACK_PATH_PREFIX",
            syntax: Lenient(Optional(Path::File)),
            default: None,
        }
        /// Unless it starts with `0`, open no archive
        ROCM_KPACK_DISABLE => refuses_kpack: bool {
            variable: "ROCM_KPACK_DISABLE",
            syntax: NonZero,
            default: false,
        }
        /// Unless it starts with `0`, print each archive that is searched, and which entry is taken
        ROCM_KPACK_DEBUG => logs_kpack: bool {
            variable: "ROCM_KPACK_DEBUG",
            syntax: NonZero,
            default: false,
        }
        /// The ROCm to take HIP's headers, clang and HSA from
        ROCM_PATH => rocm_path: Option<PathBuf> {
            variable: "ROCM_PATH",
            syntax: Lenient(Optional(Path::Folder)),
            default: None,
        }
        /// Used when `ROCM_PATH` names no folder
        HIP_PATH => hip_path: Option<PathBuf> {
            variable: "HIP_PATH",
            syntax: Lenient(Optional(Path::Folder)),
            default: None,
        }
        /// Used when `HIP_PATH` names none either
        ROCM_HOME => rocm_home: Option<PathBuf> {
            variable: "ROCM_HOME",
            syntax: Lenient(Optional(Path::Folder)),
            default: None,
        }
    }

    Audience::Internal => {
        /// Turns the checker on, and names the folder for its records. `coxa check` sets it
        CHECK_FOLDER => check_folder: Option<PathBuf> {
            variable: "COXA_CHECK_FOLDER",
            syntax: Optional(Path::Folder),
            default: None,
        }
        /// The kinds of finding to look for, with commas between. `coxa check` sets it
        CHECK_KINDS => check_kinds: Option<String> {
            variable: "COXA_CHECK_KINDS",
            syntax: Optional(Text),
            default: None,
        }
        /// The texts, of which a kernel's name must hold one to be checked, as a JSON array. `coxa check` sets it
        CHECK_KERNELS => check_kernels: Option<String> {
            variable: "COXA_CHECK_KERNELS",
            syntax: Optional(Text),
            default: None,
        }
        /// Tells apart the records of a test runner's workers, each with what it starts. The pytest plugin sets it
        CHECK_GROUP => check_group: u32 {
            variable: "COXA_CHECK_GROUP",
            syntax: Number,
            default: 0,
        }
        /// The folder of the `clang` and `ld.lld` that came with the command, which sets it
        CARRIED_LLVM => carried_llvm: Option<PathBuf> {
            variable: "COXA_CARRIED_LLVM",
            syntax: Optional(Path::Folder),
            default: None,
        }
        /// A file that a process lengthens when its work fails. `--strict` sets it
        STRICT_FLAG => strict_flag: Option<PathBuf> {
            variable: "COXA_STRICT_FLAG",
            syntax: Optional(Path::File),
            default: None,
        }
        /// Turns the counters for coverage on, and names their folder. `coxa cover` sets it
        COVER_FOLDER => cover_folder: Option<PathBuf> {
            variable: "COXA_COVER_FOLDER",
            syntax: Optional(Path::Folder),
            default: None,
        }
        /// The same for a profile. `coxa profile` sets it
        PROFILE_FOLDER => profile_folder: Option<PathBuf> {
            variable: "COXA_PROFILE_FOLDER",
            syntax: Optional(Path::Folder),
            default: None,
        }
        /// Shows kernels to the process's debugger, and names a folder for listings. `coxa debug` sets it
        DEBUG_FOLDER => debug_folder: Option<PathBuf> {
            variable: "COXA_DEBUG_FOLDER",
            syntax: Optional(Path::Folder),
            default: None,
        }
        /// Shows it the kernels that have no lines too. `coxa debug` sets it
        DEBUG_BY_INSTRUCTION => debugs_by_instruction: bool {
            variable: "COXA_DEBUG_BY_INSTRUCTION",
            syntax: Switch,
            default: false,
        }
        /// Says that the HSA library on the path is Coxa's own. `--hsa` sets it
        OWN_HSA => has_own_hsa: bool {
            variable: "COXA_OWN_HSA",
            syntax: Switch,
            default: false,
        }
        /// The processor that the command's program has code for, so that the tools which it starts report the same
        PROGRAM_GFX => program_target: Option<TargetId> {
            variable: "COXA_PROGRAM_GFX",
            syntax: Lenient(Optional(Processor)),
            default: None,
        }
        /// Where `scripts/hip-toolchain` puts HIP 6, for systems whose own HIP is too old for a target
        HIP_TOOLCHAIN => hip_toolchain: Option<PathBuf> {
            variable: "HIP_TOOLCHAIN",
            syntax: Lenient(Optional(Path::Folder)),
            default: None,
        }
        /// In a debug build, runs every kernel in strips of this many lanes, whatever that costs
        TEST_LANES => test_lanes: Option<u32> {
            variable: "COXA_TEST_LANES",
            syntax: Optional(OneOf(&[1, 8, 16, 32, 64])),
            default: None,
        }
    }
}

named_values! {
    /// Where kernels run.
    DeviceKind {
        /// This machine's CPU
        Cpu = "cpu",
        /// NVIDIA GPUs
        Nvidia = "nvidia",
        /// AMD GPUs; it has run only against Coxa's own HSA library, never on an AMD GPU
        Amd = "amd",
    }

    /// What the HSA library and the machine below it lack.
    HsaMachine {
        /// Current ROCm, on a machine that has everything
        Current = "current",
        /// ROCm 6.1, which loads code objects up to version 5, and a driver with no shared virtual memory
        Old = "old",
        /// A PCIe link that carries no atomics, as behind a chipset or in a virtual machine
        NoAtomics = "no-atomics",
    }

    /// How kernels run on the CPU.
    Engine {
        /// Interpret at first, and compile in the background once a kernel has run long enough
        Auto = "auto",
        /// Never compile
        Interpret = "interpret",
        /// Compile before the first launch, and fail it if that fails
        Compile = "compile",
    }

    /// The vector instructions of x86-64, from narrowest to widest.
    SimdLevel {
        /// Nothing from AVX2 on
        Sse = "sse",
        /// Up to AVX2
        Avx2 = "avx2",
        /// Up to AVX-512
        Avx512 = "avx512",
    }
}
