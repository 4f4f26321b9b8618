//! Calls whose meaning differs between ABI versions, and calls that warn when they will have no effect.

mod common;

use std::os::fd::AsRawFd;
use std::ptr::{from_mut, from_ref};

use common::{call, call_in, make, stderr_of};
use coxa_hip::AbiVersion;

const INVALID_VALUE: i32 = 1;
const FILE_DESCRIPTOR: u64 = 1;

#[test]
fn a_driver_memset_node_reads_the_structure_of_its_abi_version() {
    let memory = make("hipMalloc", &[64]);
    let context = make("hipCtxGetCurrent", &[]);
    // Each sets two elements of four bytes to 7.
    let hip6 = [memory, 0, 4 << 32 | 7, 2, 1, 0];
    let hip7 = [memory, 4, 1, 0, 7, 2];
    for (abi, parameters) in [(AbiVersion::Hip6, hip6), (AbiVersion::Hip7, hip7)] {
        assert_eq!(call("hipMemset", &[memory, 0, 64]), 0);
        let graph = make("hipGraphCreate", &[0]);
        let mut node = 0u64;
        let arguments = [from_mut(&mut node) as u64, graph, 0, 0, from_ref(&parameters) as u64, context];
        assert_eq!(call_in(abi, "hipDrvGraphAddMemsetNode", &arguments), 0, "{abi:?}");
        assert_eq!(call("hipGraphLaunch", &[make("hipGraphInstantiate", &[graph]), 0]), 0);
        let mut words = [9u32; 3];
        assert_eq!(call("hipMemcpyDtoH", &[from_mut(&mut words) as u64, memory, 12]), 0);
        assert_eq!(words, [7, 7, 0], "{abi:?}");
    }
}

#[test]
fn only_hip_5_takes_its_old_value_of_the_flag_that_resizes_local_memory() {
    assert_eq!(call_in(AbiVersion::Hip5, "hipSetDeviceFlags", &[0x16]), 0);
    assert_eq!(call_in(AbiVersion::Hip5, "hipSetDeviceFlags", &[0x6]), INVALID_VALUE);
    assert_eq!(call_in(AbiVersion::Hip6, "hipSetDeviceFlags", &[0x16]), INVALID_VALUE);
}

/// A pool, and its exported file descriptor.
fn exported_pool() -> (u64, u64) {
    // Pinned, with a file descriptor, on device 0.
    let mut properties = [0u64; 11];
    properties[..2].copy_from_slice(&[FILE_DESCRIPTOR << 32 | 1, 1]);
    let pool = make("hipMemPoolCreate", &[from_ref(&properties) as u64]);
    (pool, make("hipMemPoolExportToShareableHandle", &[pool, FILE_DESCRIPTOR, 0]))
}

#[test]
fn a_pointer_imported_into_the_wrong_pool_warns() {
    let import = |descriptor| make("hipMemPoolImportFromShareableHandle", &[descriptor, FILE_DESCRIPTOR, 0]);
    let (pool, descriptor) = exported_pool();
    let (_, other_descriptor) = exported_pool();
    let memory = make("hipMallocFromPoolAsync", &[64, pool, 0]);
    let mut exported = [0u64; 8];
    let exported = from_mut(&mut exported) as u64;
    assert_eq!(call("hipMemPoolExportPointer", &[exported, memory]), 0);
    for (importer, warns) in [(import(descriptor), false), (pool, false), (import(other_descriptor), true)] {
        let printed = stderr_of(|| assert_ne!(make("hipMemPoolImportPointer", &[importer, exported]), 0));
        assert_eq!(printed.contains("exported from another pool"), warns, "{printed}");
    }
}

#[test]
fn a_file_that_is_not_a_pool_is_not_imported_as_one() {
    let folder = coxa_testkit::tempdir().unwrap();
    let path = folder.path().join("other");
    std::fs::write(&path, [1; 64]).unwrap();
    let file = std::fs::File::open(path).unwrap();
    let mut pool = 0u64;
    let arguments = [from_mut(&mut pool) as u64, file.as_raw_fd() as u64, FILE_DESCRIPTOR, 0];
    assert_eq!(call("hipMemPoolImportFromShareableHandle", &arguments), INVALID_VALUE);
    assert_eq!(pool, 0);
}

#[test]
fn callbacks_that_have_no_effect_warn_once() {
    let printed = stderr_of(|| {
        for name in ["hipRegisterApiCallback", "hipRegisterActivityCallback"] {
            assert_eq!(call(name, &[]), 0);
        }
    });
    assert_eq!(printed.matches("never calls a profiler's callbacks").count(), 1, "{printed}");
}

#[test]
fn hip_7_takes_a_null_pointer_to_free_or_to_describe() {
    let mut attributes = [9u64; 5];
    let attributes = from_mut(&mut attributes) as u64;
    for (abi, wanted) in [(AbiVersion::Hip6, INVALID_VALUE), (AbiVersion::Hip7, 0)] {
        assert_eq!(call_in(abi, "hipFreeAsync", &[0, 0]), wanted);
        assert_eq!(call_in(abi, "hipPointerGetAttributes", &[attributes, 0]), wanted);
    }
}

#[test]
fn hip_7_frees_a_pools_memory_without_waiting() {
    let gate = make("hipHostMalloc", &[4, 0]);
    let stream = make("hipStreamCreate", &[]);
    let memory = make("hipMallocAsync", &[64, stream]);
    // SAFETY: the word is this test's own.
    let set_gate = |value: u32| unsafe { (gate as *mut u32).write_volatile(value) };
    set_gate(0);
    assert_eq!(call("hipStreamWaitValue32", &[stream, gate, 1, 0, u32::MAX.into()]), 0);
    assert_eq!(call_in(AbiVersion::Hip7, "hipFree", &[memory]), 0);
    set_gate(1);
    assert_eq!(call("hipStreamSynchronize", &[stream]), 0);
}

#[test]
fn a_location_has_its_devices_pools() {
    let (device, pinned) = ([1u32, 0], 1);
    let location = [from_ref(&device) as u64, pinned];
    let default = make("hipDeviceGetDefaultMemPool", &[0]);
    assert_eq!(make("hipMemGetDefaultMemPool", &location), default);
    let (pool, _) = exported_pool();
    for pool in [pool, default] {
        assert_eq!(call("hipMemSetMemPool", &[location[0], pinned, pool]), 0);
        assert_eq!(make("hipMemGetMemPool", &location), pool);
    }
}

#[test]
fn the_newest_attributes_claim_nothing() {
    for attribute in [93, 94, 95, 96, 10021, 10022] {
        assert_eq!(make("hipDeviceGetAttribute", &[attribute, 0]), 0, "{attribute}");
    }
}
