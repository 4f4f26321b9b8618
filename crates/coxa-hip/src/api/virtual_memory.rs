//! Reserving addresses and mapping memory to them.

use crate::Entry;

pub const ENTRIES: &[Entry] = refused! {
    "virtual memory";
    hipMemAddressFree "5.1",
    hipMemAddressReserve "5.1",
    hipMemCreate "5.1",
    hipMemExportToShareableHandle "5.1",
    hipMemGetAccess "5.1",
    hipMemGetAllocationGranularity "5.1",
    hipMemGetAllocationPropertiesFromHandle "5.1",
    hipMemImportFromShareableHandle "5.1",
    hipMemMap "5.1",
    hipMemRelease "5.1",
    hipMemRetainAllocationHandle "5.1",
    hipMemSetAccess "5.1",
    hipMemUnmap "5.1",
};
