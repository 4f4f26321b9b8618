//! Stream-ordered allocation.

use crate::Entry;

pub const ENTRIES: &[Entry] = refused! {
    "memory pools";
    hipDeviceGetDefaultMemPool "5.1",
    hipDeviceGetMemPool "5.1",
    hipDeviceSetMemPool "5.1",
    hipFreeAsync "5.1",
    hipMallocAsync "5.1",
    hipMallocFromPoolAsync "5.1",
    hipMemPoolCreate "5.1",
    hipMemPoolDestroy "5.1",
    hipMemPoolExportPointer "5.1",
    hipMemPoolExportToShareableHandle "5.1",
    hipMemPoolGetAccess "5.1",
    hipMemPoolGetAttribute "5.1",
    hipMemPoolImportFromShareableHandle "5.1",
    hipMemPoolImportPointer "5.1",
    hipMemPoolSetAccess "5.1",
    hipMemPoolSetAttribute "5.1",
    hipMemPoolTrimTo "5.1",
};
