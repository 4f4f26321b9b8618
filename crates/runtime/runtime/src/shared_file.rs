//! Memory that other processes of the same user can open, by way of `/proc`.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use crate::{Error, Result, error};

const FILE_NAME: &std::ffi::CStr = c"coxa";
const MARK: u64 = u64::from_le_bytes(*b"Coxa IPC");

/// The 64 bytes by which another process opens memory or an event. The words are a magic number, the process ID, the
/// file descriptor, the file's inode, and four of payload.
pub type IpcHandle = [u64; 8];

/// An empty file that lives in memory.
pub fn create() -> Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(FILE_NAME.as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(failure(io::Error::last_os_error()));
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor) })
}

pub fn failure(cause: io::Error) -> Error {
    error!(OutOfMemory, "could not set up shared memory: {cause}")
}

/// A handle for the file, with the given payload.
pub fn ipc_handle(file: &File, [a, b, c, d]: [u64; 4]) -> Result<IpcHandle> {
    let inode = file.metadata().map_err(failure)?.ino();
    Ok([MARK, std::process::id().into(), file.as_raw_fd() as u64, inode, a, b, c, d])
}

/// Whether the path leads to a file that [`create`] made, in any process.
fn is_ours(path: &str) -> bool {
    std::fs::read_link(path).is_ok_and(|target| target.as_os_str() == "/memfd:coxa (deleted)")
}

/// Duplicates one of the program's file descriptors.
pub fn duplicate(descriptor: i32) -> Result<File> {
    // SAFETY: it only makes a descriptor, and fails if the given one is not open.
    let copy = unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0) };
    crate::ensure!(copy >= 0, InvalidValue, "file descriptor {descriptor}: {}", io::Error::last_os_error());
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(copy) })
}

/// Opens afresh the file behind one of the program's descriptors, which Coxa must have exported.
pub fn reopen(descriptor: i32) -> Result<File> {
    let path = format!("/proc/self/fd/{descriptor}");
    let opened = is_ours(&path).then(|| open_path(&path).ok()).flatten();
    opened.ok_or_else(|| error!(InvalidValue, "{descriptor} is not a file descriptor that Coxa exported"))
}

pub fn open(handle: &IpcHandle) -> Result<File> {
    let [mark, process, descriptor, inode, ..] = *handle;
    crate::ensure!(mark == MARK, InvalidValue, "the handle was not made by Coxa; is it uninitialised?");
    let path = format!("/proc/{process}/fd/{descriptor}");
    let opened = is_ours(&path).then(|| open_path(&path).ok()).flatten();
    opened.filter(|file| file.metadata().is_ok_and(|metadata| metadata.ino() == inode)).ok_or_else(|| {
        error!(
            InvalidHandle,
            "process {process}, which made the handle, has ended or let go of it, or is another user's or container's"
        )
    })
}

fn open_path(path: &str) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)
}
