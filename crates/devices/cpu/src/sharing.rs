//! Device memory whose pages belong to a file, so that other addresses and other processes can map them.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use coxa_host::PAGE_BYTES;
use coxa_host::sync::Lock;
use coxa_runtime::shared_file::{self, IpcHandle, failure};
use coxa_runtime::virtual_memory::{Backing, Mapper};
use coxa_runtime::{Allocation, Protection, Result, ensure, error};

use crate::arena::{self, whole_pages};

use crate::{Budget, CpuDevice, Machine};

const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
const MEMORY_MARK: u64 = u64::from_le_bytes(*b"a buffer");

#[derive(Default)]
pub(crate) struct Sharing {
    /// One sparse file with its length, since a descriptor for each piece would soon pass `ulimit -n`.
    common_file: Lock<Option<(Arc<File>, u64)>>,
    /// By address. Each piece starts with a page that holds the IPC handle, for as long as that is valid.
    exported: Lock<BTreeMap<u64, (IpcHandle, Piece)>>,
    /// For each aligned range that the program has reserved, the start and size of the arena's range around it.
    reserved: Lock<BTreeMap<u64, (u64, u64)>>,
}

struct Piece {
    file: Arc<File>,
    offset: u64,
    bytes: u64,
    /// The pages of a file of its own must stay while any process has it open.
    is_in_common_file: bool,
    /// What it counts against.
    budget: Option<Arc<Budget>>,
}

impl Sharing {
    fn piece(&self, bytes: u64) -> Result<Piece> {
        let mut common = self.common_file.lock();
        let (file, length) = match &mut *common {
            Some(common) => common,
            None => common.insert((Arc::new(shared_file::create()?), 0)),
        };
        let offset = *length;
        file.set_len(offset + bytes).map_err(failure)?;
        *length += bytes;
        Ok(Piece { file: file.clone(), offset, bytes, is_in_common_file: true, budget: None })
    }

    /// Called when an allocation is freed.
    /// Returns whether the allocation had been exported.
    pub fn forget(&self, address: u64) -> bool {
        self.exported.lock().remove(&address).is_some()
    }
}

impl Piece {
    fn whole(file: File, bytes: u64) -> Self {
        Self { file: Arc::new(file), offset: 0, bytes, is_in_common_file: false, budget: None }
    }
}

/// Puts a file's pages in place of whatever the arena has at `address`.
fn map_file(file: &File, offset: u64, address: u64, bytes: u64, protection: c_int) -> Result<()> {
    let pointer = address as *mut c_void;
    let flags = libc::MAP_SHARED | libc::MAP_FIXED;
    // SAFETY: every caller has the range from the arena, and nothing in Rust refers to it.
    let mapped =
        unsafe { libc::mmap(pointer, bytes as usize, protection, flags, file.as_raw_fd(), offset as i64) };
    if mapped == pointer { Ok(()) } else { Err(failure(io::Error::last_os_error())) }
}

impl Machine {
    /// Moves the allocation's pages into the common file, at the same addresses.
    pub(crate) fn export(
        &self,
        allocation: &Allocation,
        wait_idle: &dyn Fn() -> Result<()>,
    ) -> Result<IpcHandle> {
        let address = allocation.address;
        let known = |exported: &BTreeMap<u64, (IpcHandle, Piece)>| {
            let (handle @ [.., bytes, _], _) = exported.get(&address)?;
            (*bytes >= allocation.bytes).then_some(*handle)
        };
        if let Some(handle) = known(&self.sharing.exported.lock()) {
            return Ok(handle);
        }
        wait_idle()?;
        let mut exported = self.sharing.exported.lock();
        if let Some(handle) = known(&exported) {
            return Ok(handle);
        }
        let length = allocation.bytes.next_multiple_of(PAGE_BYTES);
        let piece = self.sharing.piece(PAGE_BYTES + length)?;
        for offset in (0..length).step_by(PAGE_BYTES as usize) {
            // SAFETY: the allocation has whole pages, and the device is idle.
            let bytes =
                unsafe { std::slice::from_raw_parts((address + offset) as *const u8, PAGE_BYTES as usize) };
            // Leaving out the empty pages keeps untouched memory uncommitted.
            if bytes.iter().fold(0, |all, byte| all | byte) != 0 {
                piece.file.write_all_at(bytes, piece.offset + PAGE_BYTES + offset).map_err(failure)?;
            }
        }
        let handle = shared_file::ipc_handle(&piece.file, [MEMORY_MARK, piece.offset, allocation.bytes, 0])?;
        piece.file.write_all_at(&handle_bytes(&handle), piece.offset).map_err(failure)?;
        map_file(&piece.file, piece.offset + PAGE_BYTES, address, length, READ_WRITE)?;
        exported.insert(address, (handle, piece));
        Ok(handle)
    }

    pub(crate) fn import(&self, handle: &IpcHandle) -> Result<(u64, u64)> {
        let [.., mark, offset, bytes, _] = *handle;
        ensure!(mark == MEMORY_MARK, InvalidValue, "the handle is not from hipIpcGetMemHandle");
        let file = shared_file::open(handle)?;
        let mut stored = [0; size_of::<IpcHandle>()];
        let is_good = file.read_exact_at(&mut stored, offset).is_ok() && stored[..] == handle_bytes(handle);
        ensure!(is_good, InvalidHandle, "the process that made the handle has freed the memory");
        let address = self.arena.reserve(bytes)?;
        map_file(&file, offset + PAGE_BYTES, address, whole_pages(bytes).unwrap_or(0), READ_WRITE)
            .inspect_err(|_| self.arena.free(address, bytes))?;
        Ok((address, bytes))
    }
}

fn handle_bytes(handle: &IpcHandle) -> Vec<u8> {
    handle.iter().flat_map(|word| word.to_le_bytes()).collect()
}

impl Mapper for CpuDevice {
    fn granularity(&self) -> u64 {
        PAGE_BYTES
    }

    fn reserve(&self, bytes: u64, alignment: u64) -> Result<u64> {
        let padded = bytes.saturating_add(alignment - PAGE_BYTES);
        let start = self.machine.arena.reserve(padded)?;
        let address = start.next_multiple_of(alignment);
        self.machine.sharing.reserved.lock().insert(address, (start, padded));
        Ok(address)
    }

    fn unreserve(&self, address: u64, _bytes: u64) {
        if let Some((start, padded)) = self.machine.sharing.reserved.lock().remove(&address) {
            self.machine.arena.free(start, padded);
        }
    }

    fn create(&self, bytes: u64, is_exportable: bool) -> Result<Box<dyn Backing>> {
        self.memory.take(bytes)?;
        let own_file = || {
            let file = shared_file::create()?;
            file.set_len(bytes).map_err(failure)?;
            Ok(Piece::whole(file, bytes))
        };
        let piece = if is_exportable { own_file() } else { self.machine.sharing.piece(bytes) };
        let mut piece = piece.inspect_err(|_| self.memory.give_back(bytes))?;
        piece.budget = Some(self.memory.clone());
        Ok(Box::new(piece))
    }

    fn import(&self, file: BorrowedFd<'_>) -> Result<Box<dyn Backing>> {
        let file = shared_file::reopen(file.as_raw_fd())?;
        let bytes = file.metadata().map_err(failure)?.len();
        ensure!(bytes > 0 && bytes % PAGE_BYTES == 0, InvalidValue, "the file descriptor is not of memory");
        Ok(Box::new(Piece::whole(file, bytes)))
    }

    fn unmap(&self, address: u64, bytes: u64) -> Result<()> {
        let is_cleared = arena::clear(address, bytes, libc::PROT_NONE);
        if is_cleared { Ok(()) } else { Err(error!(UnmapFailed, "{}", io::Error::last_os_error())) }
    }

    fn set_access(&self, address: u64, bytes: u64, _access: Protection, widest: Protection) -> Result<()> {
        let protection = match widest {
            Protection::None => libc::PROT_NONE,
            Protection::Read => libc::PROT_READ,
            Protection::ReadWrite => READ_WRITE,
        };
        // SAFETY: the range is one that the program mapped, and nothing in Rust refers to it.
        let status = unsafe { libc::mprotect(address as *mut c_void, bytes as usize, protection) };
        if status == 0 { Ok(()) } else { Err(failure(io::Error::last_os_error())) }
    }
}

impl Backing for Piece {
    fn bytes(&self) -> Option<u64> {
        Some(self.bytes)
    }

    fn map(&self, address: u64, bytes: u64) -> Result<()> {
        map_file(&self.file, self.offset, address, bytes, libc::PROT_NONE)
    }

    fn export(&self) -> Result<OwnedFd> {
        Ok(self.file.try_clone().map_err(failure)?.into())
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        if self.is_in_common_file {
            let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: it changes only the file. If it fails, the pages stay until the process ends.
            unsafe { libc::fallocate(self.file.as_raw_fd(), mode, self.offset as i64, self.bytes as i64) };
        }
        if let Some(budget) = &self.budget {
            budget.give_back(self.bytes);
        }
    }
}
