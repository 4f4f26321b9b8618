//! Memory that a program maps itself, or shares with other processes.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use coxa_runtime::shared_file::{self, IpcHandle};
use coxa_runtime::virtual_memory::{Backing, Mapper};
use coxa_runtime::{Allocation, Protection, Result, ensure, error};

use crate::NvidiaDevice;
use crate::driver::{AllocationProperties, CudaIpcHandle};
use crate::gpu::{Gpu, call};

const MEMORY_MARK: u64 = u64::from_le_bytes(*b"on a GPU");
const CU_MEM_LOCATION_TYPE_DEVICE: i32 = 1;
const CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR: i32 = 1;

impl NvidiaDevice {
    /// CUDA's handle would fill the whole of Coxa's, so it goes in a file that Coxa's handle names.
    pub(crate) fn export_allocation(&self, allocation: &Allocation) -> Result<IpcHandle> {
        let handle_of = |file: &File| shared_file::ipc_handle(file, [MEMORY_MARK, allocation.bytes, 0, 0]);
        let mut exported = self.exported.lock();
        if let Some(file) = exported.get(&allocation.address) {
            return handle_of(file);
        }
        let file = shared_file::create()?;
        let mut handle = CudaIpcHandle([0; 64]);
        // SAFETY: the result goes to a local.
        unsafe { call!(self.gpu, cuIpcGetMemHandle(&mut handle, allocation.address)) }?;
        file.write_all_at(&handle.0, 0).map_err(shared_file::failure)?;
        handle_of(exported.entry(allocation.address).or_insert(file))
    }

    pub(crate) fn import_allocation(&self, ipc_handle: &IpcHandle) -> Result<(u64, u64)> {
        const CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS: u32 = 1;
        let [.., mark, bytes, _, _] = *ipc_handle;
        let mut handle = CudaIpcHandle([0; 64]);
        let mut address = 0;
        ensure!(
            mark == MEMORY_MARK,
            InvalidValue,
            "the handle is not from hipIpcGetMemHandle on an NVIDIA GPU"
        );
        shared_file::open(ipc_handle)?
            .read_exact_at(&mut handle.0, 0)
            .map_err(|cause| error!(InvalidHandle, "{cause}"))?;
        // SAFETY: the result goes to a local.
        unsafe {
            call!(self.gpu, cuIpcOpenMemHandle_v2(&mut address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS))
        }
        .map(|()| (address, bytes))
    }

    fn allocation_properties(&self, is_exportable: bool) -> AllocationProperties {
        const CU_MEM_ALLOCATION_TYPE_PINNED: i32 = 1;
        let handle_types = if is_exportable { CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR } else { 0 };
        AllocationProperties {
            kind: CU_MEM_ALLOCATION_TYPE_PINNED,
            handle_types,
            location: [CU_MEM_LOCATION_TYPE_DEVICE, self.gpu.device],
            rest: [0; 2],
        }
    }
}

impl Mapper for NvidiaDevice {
    fn granularity(&self) -> u64 {
        const CU_MEM_ALLOC_GRANULARITY_MINIMUM: i32 = 0;
        let properties = self.allocation_properties(false);
        let mut bytes = 2 << 20;
        // SAFETY: the result goes to a local. If this fails, so will the call that uses the answer.
        _ = unsafe {
            call!(
                self.gpu,
                cuMemGetAllocationGranularity(&mut bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM)
            )
        };
        bytes
    }

    fn reserve(&self, bytes: u64, alignment: u64) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the result goes to a local.
        unsafe { call!(self.gpu, cuMemAddressReserve(&mut address, bytes, alignment, 0, 0)) }
            .map(|()| address)
    }

    fn unreserve(&self, address: u64, bytes: u64) {
        // SAFETY: the runtime has checked the range.
        _ = unsafe { call!(self.gpu, cuMemAddressFree(address, bytes)) };
    }

    fn create(&self, bytes: u64, is_exportable: bool) -> Result<Box<dyn Backing>> {
        let mut handle = 0;
        // SAFETY: the result goes to a local.
        unsafe {
            call!(self.gpu, cuMemCreate(&mut handle, bytes, &self.allocation_properties(is_exportable), 0))
        }?;
        Ok(Box::new(Physical { gpu: self.gpu.clone(), handle, bytes: Some(bytes) }))
    }

    fn import(&self, file: BorrowedFd<'_>) -> Result<Box<dyn Backing>> {
        let mut handle = 0;
        // SAFETY: the result goes to a local.
        unsafe {
            call!(
                self.gpu,
                cuMemImportFromShareableHandle(
                    &mut handle,
                    file.as_raw_fd() as u64,
                    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
                )
            )
        }?;
        Ok(Box::new(Physical { gpu: self.gpu.clone(), handle, bytes: None }))
    }

    fn unmap(&self, address: u64, bytes: u64) -> Result<()> {
        // SAFETY: the runtime has checked the range, and waited for the device.
        unsafe { call!(self.gpu, cuMemUnmap(address, bytes)) }
    }

    fn set_access(&self, address: u64, bytes: u64, access: Protection, _widest: Protection) -> Result<()> {
        const CU_MEM_ACCESS_FLAGS_PROT_NONE: i32 = 0;
        const CU_MEM_ACCESS_FLAGS_PROT_READ: i32 = 1;
        const CU_MEM_ACCESS_FLAGS_PROT_READWRITE: i32 = 3;
        let flags = match access {
            Protection::None => CU_MEM_ACCESS_FLAGS_PROT_NONE,
            Protection::Read => CU_MEM_ACCESS_FLAGS_PROT_READ,
            Protection::ReadWrite => CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        let description = [CU_MEM_LOCATION_TYPE_DEVICE, self.gpu.device, flags];
        // SAFETY: the runtime has checked the range.
        unsafe { call!(self.gpu, cuMemSetAccess(address, bytes, &description, 1)) }
    }
}

struct Physical {
    gpu: Arc<Gpu>,
    handle: u64,
    bytes: Option<u64>,
}

impl Backing for Physical {
    fn bytes(&self) -> Option<u64> {
        self.bytes
    }

    fn map(&self, address: u64, bytes: u64) -> Result<()> {
        // SAFETY: the runtime has checked the range.
        unsafe { call!(self.gpu, cuMemMap(address, bytes, 0, self.handle, 0)) }
    }

    fn export(&self) -> Result<OwnedFd> {
        let mut descriptor = -1;
        // SAFETY: the result goes to a local, and is a new descriptor.
        unsafe {
            call!(
                self.gpu,
                cuMemExportToShareableHandle(
                    &mut descriptor,
                    self.handle,
                    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                    0
                )
            )
            .map(|()| OwnedFd::from_raw_fd(descriptor))
        }
    }
}

impl Drop for Physical {
    fn drop(&mut self) {
        // SAFETY: the handle is this one's own.
        _ = unsafe { call!(self.gpu, cuMemRelease(self.handle)) };
    }
}
