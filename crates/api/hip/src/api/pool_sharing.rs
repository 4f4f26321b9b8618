//! Sharing a memory pool, and allocations from it, with other processes.
//!
//! An exported pointer says where its memory is, so importing it does not need the pool. The pool's file holds
//! only an ID, which each exported pointer also carries, so that a mix-up of pools can be reported.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use coxa_runtime::pool::Pool;
use coxa_runtime::shared_file::{self, IpcHandle};
use coxa_runtime::{Lock, Result, ensure, error, ipc, memory};
use rustc_hash::FxBuildHasher;

use crate::Support::{Full, Note};
use crate::api::pool::PoolHandle;
use crate::api::virtual_memory::{check_sharing, exported_file};
use crate::caller::{Address, Pointer};
use crate::thread::current_context;
use crate::{Entry, call};

/// A pool's file is this word and then the pool's ID.
const POOL_MAGIC: u64 = u64::from_le_bytes(*b"CoxaPool");
/// The word of an exported pointer that carries the pool's ID. Every device leaves it 0.
const POOL_ID_WORD: usize = 7;

/// The ID of each imported pool, by its handle.
static IMPORTED: Lock<BTreeMap<u64, u64>> = Lock::new(BTreeMap::new());

pub const ENTRIES: &[Entry] = &[
    api!(
        hipMemPoolExportToShareableHandle,
        "5.1",
        Full,
        |descriptor: Pointer<i32>, pool: PoolHandle, kind: u32, flags: u32| {
            check_sharing(kind, flags)?;
            let pool = pool.resolve()?;
            ensure!(pool.is_exportable(), InvalidValue, "the pool was created with no handleTypes");
            descriptor.write_with(|| export_pool(&pool))
        }
    ),
    api!(
        hipMemPoolImportFromShareableHandle,
        "5.1",
        Full,
        |pool: Pointer<PoolHandle>, descriptor: Address, kind: u32, flags: u32| {
            check_sharing(kind, flags)?;
            pool.write_with(|| import_pool(descriptor))
        }
    ),
    api!(hipMemPoolExportPointer, "5.1", Full, |exported: Pointer<IpcHandle>, pointer: Address| {
        exported.write_with(|| export_pointer(pointer))
    }),
    api!(
        hipMemPoolImportPointer,
        "5.1",
        Note("a pointer from another pool gives a warning and success"),
        |pointer: Pointer<Address>, pool: PoolHandle, exported: Pointer<IpcHandle>| {
            pointer.write_with(|| import_pointer(pool, exported))
        }
    ),
];

/// Differs between the live pools of all processes, barring a collision of hashes.
fn id_of(pool: &Arc<Pool>) -> u64 {
    FxBuildHasher.hash_one((std::process::id(), Arc::as_ptr(pool)))
}

fn export_pool(pool: &Arc<Pool>) -> Result<i32> {
    let file = shared_file::create()?;
    file.write_all_at(bytemuck::bytes_of(&[POOL_MAGIC, id_of(pool)]), 0).map_err(shared_file::failure)?;
    Ok(file.into_raw_fd())
}

fn import_pool(descriptor: Address) -> Result<PoolHandle> {
    let mut contents = [0u64; 2];
    let is_read = exported_file(descriptor)?.read_exact_at(bytemuck::bytes_of_mut(&mut contents), 0).is_ok();
    let [magic, id] = contents;
    ensure!(
        is_read && magic == POOL_MAGIC,
        InvalidValue,
        "the file descriptor is not from hipMemPoolExportToShareableHandle"
    );
    // An imported pool only receives pointers, so its own limit is 0 bytes.
    let handle = PoolHandle::new(Pool::new(current_context()?, Some(0), false));
    IMPORTED.lock().insert(handle.0, id);
    Ok(handle)
}

fn export_pointer(address: Address) -> Result<IpcHandle> {
    let allocation = memory::get(address)?;
    let pool = Pool::of(&allocation).filter(|pool| pool.is_exportable());
    let pool = pool.ok_or_else(|| {
        error!(InvalidValue, "the memory is not from a pool that was created with handleTypes")
    })?;
    let mut exported = ipc::export(&allocation)?;
    assert_eq!(exported[POOL_ID_WORD], 0, "the device uses the word that carries the pool's ID");
    exported[POOL_ID_WORD] = id_of(pool);
    Ok(exported)
}

fn import_pointer(handle: PoolHandle, exported: Pointer<IpcHandle>) -> Result<Address> {
    let pool = handle.resolve()?;
    let mut exported = exported.read()?;
    let exporter = std::mem::take(&mut exported[POOL_ID_WORD]);
    let address = ipc::open(pool.context(), &exported, true)?;
    let imported = IMPORTED.lock().get(&handle.0).copied();
    // The pointer works whichever pool is named, so this is no reason to stop a program.
    if exporter != imported.unwrap_or_else(|| id_of(&pool)) {
        call::warn(
            "the pointer was exported from another pool; pass the pool that was imported from that one",
        );
    }
    Ok(address)
}

pub fn forget(handle: PoolHandle) {
    IMPORTED.lock().remove(&handle.0);
}
