//! Calls every entry point of the API list with each kind of bad argument in each place.
//!
//! The other arguments are good wherever their type says how, so that the call gets as far as the bad one.

mod common;

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use common::{EXPORTS, call, call_raw, make, stderr_of};
use coxa_hip::{AbiVersion, Export, Parameter, Support};
use coxa_testkit::Build;

const UNMAPPED: u64 = 0x7000;
const NOT_AN_ADDRESS: u64 = 0x5a5a_5a5a_5a5a_5a50;
const TIMED_OUT: i32 = 702;
const PANICKED: i32 = 999;
const NOT_SUPPORTED: i32 = 801;
const BUFFER_BYTES: usize = 16 << 10;

static MODULE: LazyLock<CString> = LazyLock::new(|| {
    let source =
        "#include <hip/hip_runtime.h>\n__device__ int idle_runs;\nextern \"C\" __global__ void idle() {}";
    CString::new(Build::source(source).target("gfx90a").bundle_file().as_os_str().as_bytes()).unwrap()
});

/// A new object for a type of handle, with the call that destroys it.
fn new_object(type_name: &str) -> Option<(u64, &'static str)> {
    static GRAPH: LazyLock<u64> = LazyLock::new(|| make("hipGraphCreate", &[0]));
    // 4 by 4, with one channel of `HIP_AD_FORMAT_UNSIGNED_INT32`.
    let description = [4u64, 4, 1 << 32 | 3, 0, 0];
    // As the properties of a pool or an allocation: pinned, on device 0.
    let on_device: [u64; 11] = std::array::from_fn(|word| (word < 2).into());
    Some(match type_name {
        "StreamHandle" => (make("hipStreamCreate", &[]), "hipStreamDestroy"),
        "EventHandle" => (make("hipEventCreate", &[]), "hipEventDestroy"),
        "ArrayHandle" => (make("hipArrayCreate", &[description.as_ptr() as u64]), "hipArrayDestroy"),
        "ModuleHandle" => (make("hipModuleLoad", &[MODULE.as_ptr() as u64]), "hipModuleUnload"),
        "LibraryHandle" => (make("hipLibraryLoadFromFile", &[MODULE.as_ptr() as u64]), "hipLibraryUnload"),
        "GraphHandle" => (make("hipGraphCreate", &[0]), "hipGraphDestroy"),
        "NodeHandle" => (make("hipGraphAddEmptyNode", &[*GRAPH, 0, 0]), "hipGraphDestroyNode"),
        "ExecutableHandle" => (make("hipGraphInstantiate", &[*GRAPH]), "hipGraphExecDestroy"),
        "PoolHandle" => (make("hipMemPoolCreate", &[on_device.as_ptr() as u64]), "hipMemPoolDestroy"),
        "MemoryHandle" => (make("hipMemCreate", &[1 << 16, on_device.as_ptr() as u64, 0]), "hipMemRelease"),
        _ => return None,
    })
}

fn is_pointer(type_name: &str) -> bool {
    type_name.starts_with("Pointer") || type_name == "Nodes"
}

extern "C" fn do_nothing() {}

/// Makes good arguments for one call, and cleans up after it.
#[derive(Default)]
struct Fixture {
    buffers: Vec<Vec<u64>>,
    objects: Vec<(u64, &'static str)>,
    files: Vec<(coxa_testkit::TempDir, CString)>,
}

impl Fixture {
    fn buffer(&mut self, word: u64) -> u64 {
        self.buffers.push(vec![word; BUFFER_BYTES / 8]);
        self.buffers.last_mut().unwrap().as_mut_ptr() as u64
    }

    fn object(&mut self, type_name: &str) -> Option<u64> {
        let (handle, destroy) = new_object(type_name)?;
        self.objects.push((handle, destroy));
        Some(handle)
    }

    /// A copy, because some calls write to their path.
    fn copy_of_module(&mut self) -> u64 {
        let folder = coxa_testkit::tempdir().unwrap();
        let path = folder.path().join("module");
        std::fs::copy(MODULE.to_str().unwrap(), &path).unwrap();
        self.files.push((folder, CString::new(path.as_os_str().as_bytes()).unwrap()));
        self.files.last().unwrap().1.as_ptr() as u64
    }

    fn device_memory(&mut self) -> u64 {
        let address = make("hipMalloc", &[BUFFER_BYTES as u64]);
        assert_eq!(call("hipMemset", &[address, 1, BUFFER_BYTES as u64]), 0);
        self.objects.push((address, "hipFree"));
        address
    }

    /// Every number is `number`: some calls want zeros, and others ones.
    fn good(&mut self, parameter: &Parameter, number: u64) -> u64 {
        match (parameter.type_name, parameter.name) {
            ("Address", "function" | "callback") => do_nothing as *const () as u64,
            ("Address", _) => self.device_memory(),
            ("Text", "path") => self.copy_of_module(),
            ("Text", _) => c"idle".as_ptr() as u64,
            ("FunctionHandle" | "KernelKey", _) => {
                make("hipModuleGetFunction", &[self.object("ModuleHandle").unwrap(), c"idle".as_ptr() as u64])
            }
            ("ContextHandle", _) => make("hipCtxGetCurrent", &[]),
            ("Dim3", _) => number << 32 | number,
            (_, "extra") => 0,
            (pointer, _) if is_pointer(pointer) => self.buffer(0),
            (other, _) => self.object(other).unwrap_or(number),
        }
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        const PER_THREAD_STREAM: u64 = 2;
        let streams = self.objects.iter().filter(|(_, destroy)| *destroy == "hipStreamDestroy");
        for stream in streams.map(|&(stream, _)| stream).chain([PER_THREAD_STREAM]) {
            let mut word = 0u64;
            if call("hipStreamIsCapturing", &[stream, &raw mut word as u64]) == 0 && word != 0 {
                call("hipStreamEndCapture", &[stream, &raw mut word as u64]);
            }
        }
        assert!(matches!(call("hipDeviceSynchronize", &[]), 0 | TIMED_OUT));
        for &(handle, destroy) in &self.objects {
            // The call under test may have destroyed it.
            call(destroy, &[handle]);
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Bad {
    Word(u64),
    Destroyed,
    OfAnotherKind,
    FreedMemory,
    ReadOnlyMemory,
    BufferOfGarbage,
}

impl Bad {
    /// The bad values for a parameter, each with whether a call that is otherwise good must refuse it.
    fn all_for(parameter: &Parameter) -> Vec<(Self, bool)> {
        let is_used = !parameter.name.starts_with('_');
        let wild = |refused| {
            [(Self::Word(0), false), (Self::Word(UNMAPPED), refused), (Self::Word(NOT_AN_ADDRESS), refused)]
        };
        match parameter.type_name {
            // Any value is good in these, and a stream would wait for it for ever.
            "u32" | "u64" if matches!(parameter.name, "value" | "mask") => vec![],
            "Address" => {
                [&wild(false)[..], &[(Self::FreedMemory, false), (Self::BufferOfGarbage, false)]].concat()
            }
            "Text" => wild(is_used).into(),
            pointer if is_pointer(pointer) => {
                [&wild(false)[..], &[(Self::ReadOnlyMemory, false), (Self::BufferOfGarbage, false)]].concat()
            }
            handle if handle.ends_with("Handle") && parameter.bytes == 8 || handle == "KernelKey" => {
                [&wild(is_used)[..], &[(Self::Destroyed, is_used), (Self::OfAnotherKind, is_used)]].concat()
            }
            _ => [u64::MAX, 1 << 47, 0x7fff_ffff].map(|word| (Self::Word(word), false)).into(),
        }
    }

    fn word(self, parameter: &Parameter, fixture: &mut Fixture) -> u64 {
        static READ_ONLY: [u64; 256] = [0; 256];
        let destroyed = |(handle, destroy)| {
            assert_eq!(call(destroy, &[handle]), 0);
            handle
        };
        match self {
            Self::Word(word) => word,
            Self::Destroyed => new_object(parameter.type_name).map_or(UNMAPPED, destroyed),
            Self::OfAnotherKind if parameter.type_name == "EventHandle" => {
                fixture.object("StreamHandle").unwrap()
            }
            Self::OfAnotherKind => fixture.object("EventHandle").unwrap(),
            Self::FreedMemory => destroyed((make("hipMalloc", &[64]), "hipFree")),
            Self::ReadOnlyMemory => READ_ONLY.as_ptr() as u64,
            Self::BufferOfGarbage => fixture.buffer(NOT_AN_ADDRESS),
        }
    }
}

fn try_call(export: &Export, abi: AbiVersion, number: u64, bad: Option<(usize, Bad)>) -> i32 {
    let mut fixture = Fixture::default();
    let parameters = export.entry.parameters;
    let mut words: Vec<u64> = parameters.iter().map(|parameter| fixture.good(parameter, number)).collect();
    if let Some((index, bad)) = bad {
        words[index] = bad.word(&parameters[index], &mut fixture);
    }
    let spread = |(word, parameter): (u64, &Parameter)| vec![word; parameter.bytes.div_ceil(8)];
    call_raw(export, abi, &words.into_iter().zip(parameters).map(spread).collect::<Vec<_>>())
}

/// Returns the number of calls made, and adds what was wrong to `faults`.
fn sweep(export: &Export, abi: AbiVersion, number: u64, faults: &mut Vec<String>) -> usize {
    let entry = export.entry;
    let good_status = try_call(export, abi, number, None);
    let is_refused = matches!(entry.support, Support::Refused(_));
    if entry.returns_error && (good_status == PANICKED || is_refused && good_status != NOT_SUPPORTED) {
        faults.push(format!("{} gave {good_status}", export.name));
    }
    // These only keep their arguments, which the launch that follows checks.
    let refuses =
        good_status == 0 && !matches!(entry.name, "__hipPushCallConfiguration" | "hipConfigureCall");
    let mut calls = 1;
    for (index, parameter) in entry.parameters.iter().enumerate() {
        for (bad, must_refuse) in Bad::all_for(parameter) {
            let status = try_call(export, abi, number, Some((index, bad)));
            if entry.returns_error && (status == PANICKED || must_refuse && refuses && status == 0) {
                faults.push(format!("{} gave {status} for {}={bad:x?}", export.name, parameter.name));
            }
            calls += 1;
        }
    }
    calls
}

#[test]
fn no_bad_argument_crashes_hangs_or_is_taken_for_a_handle() {
    // SAFETY: the only test of this program is starting, and a hang should end it.
    unsafe {
        libc::alarm(600);
        std::env::set_var("COXA_ENGINE", "interpret");
        // Every diagnosis is then printed.
        std::env::set_var("AMD_LOG_LEVEL", "1");
        // Some of the wild numbers make a grid that is legal, but would run for years.
        std::env::set_var("COXA_TIMEOUT", "0.02");
    }
    let mut calls = 0;
    let mut faults = Vec::new();
    let diagnoses = stderr_of(|| {
        // The one function that returns a structure takes a hidden argument, and no pointer.
        for export in EXPORTS.iter().filter(|export| export.name != "hipCreateChannelDesc") {
            // With --nocapture, the last line names a call that kills the process.
            println!("{}", export.name);
            calls += sweep(export, AbiVersion::Hip5, 0, &mut faults)
                + sweep(export, AbiVersion::Hip7, 1, &mut faults);
        }
    });
    faults.extend(diagnoses.lines().filter(|line| line.contains("a bug in Coxa")).map(String::from));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(diagnoses.lines().count() > calls / 2, "most of the {calls} calls should have been diagnosed");

    let mut fixture = Fixture::default();
    let mut word = 0u32;
    assert_eq!(call("hipMemcpyDtoH", &[&raw mut word as u64, fixture.device_memory(), 4]), 0);
    assert_eq!(word, 0x0101_0101);
    println!("{calls} calls");
}
