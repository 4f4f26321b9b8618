//! The process's variables, its files, and starting it again, with no C library.

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::{ptr, slice};

use once_cell::race::OnceBox;
use rustix::buffer::spare_capacity;
use rustix::fs::{self, Mode, OFlags};
use rustix::mm::{self, MapFlags, ProtFlags};

/// Each `NAME=VALUE` that the process started with, and a zero after it. It is a copy, since a server that sets its
/// title overwrites the original.
static ENVIRONMENT: OnceBox<Vec<u8>> = OnceBox::new();

/// glibc passes the arguments of `main` to a constructor.
#[used]
#[unsafe(link_section = ".init_array")]
static COPY_ENVIRONMENT: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) = {
    unsafe extern "C" fn copy(
        _count: c_int,
        _arguments: *const *const c_char,
        variables: *const *const c_char,
    ) {
        // SAFETY: the array holds C strings, and ends with a null pointer.
        let entry = |index| unsafe { (*variables.add(index)).as_ref().map(|text| CStr::from_ptr(text)) };
        let entries: Vec<&[u8]> = (0..).map_while(entry).map(CStr::to_bytes_with_nul).collect();
        _ = ENVIRONMENT.set(Box::new(entries.concat()));
    }
    copy
};

/// Splits C strings that follow one another. Each keeps its zero.
fn strings(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == 0)
}

fn environment<'a>() -> impl Iterator<Item = &'a [u8]> {
    strings(ENVIRONMENT.get().map_or(&[], Vec::as_slice))
}

fn value_in<'a>(entry: &'a [u8], name: &str) -> Option<&'a [u8]> {
    entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.strip_suffix(b"\0")
}

pub fn variable(name: &str) -> Option<&'static [u8]> {
    environment().find_map(|entry| value_in(entry, name))
}

pub fn with_file<T>(path: &CStr, read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    let file = fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty()).ok()?;
    let length = fs::fstat(&file).ok()?.st_size as usize;
    // SAFETY: the mapping is new and private, and the slice does not outlive it.
    unsafe {
        let start = mm::mmap(ptr::null_mut(), length, ProtFlags::READ, MapFlags::PRIVATE, file, 0).ok()?;
        let result = read(slice::from_raw_parts(start.cast(), length));
        _ = mm::munmap(start, length);
        result
    }
}

/// Runs the program from its start, with a variable changed. It returns only if that fails.
pub fn restart_with(name: &str, value: &[u8]) -> Option<()> {
    const EXECVE: usize = 59;
    // The kernel's record also suits a program that was started by way of the loader's own command.
    let file = fs::readlink("/proc/self/exe", Vec::new()).ok()?;
    // The path that it was started by gives the process its name.
    let identity = |path: &CStr| fs::stat(path).ok().map(|it| (it.st_dev, it.st_ino));
    let started_as = rustix::param::linux_execfn();
    let program = if identity(started_as) == identity(&file) { started_as } else { &file };
    let arguments = read_to_end(c"/proc/self/cmdline")?;
    let changed = CString::new([name.as_bytes(), b"=", value].concat()).ok()?;
    let others = environment().filter(|entry| value_in(entry, name).is_none());
    let variables = pointers(others.chain([changed.as_bytes_with_nul()]));
    let arguments = pointers(strings(&arguments));
    // SAFETY: each is a C string or an array of them that ends with null, and `syscall` changes only these registers.
    unsafe {
        core::arch::asm!(
            "syscall",
            inout("rax") EXECVE => _, in("rdi") program.as_ptr(), in("rsi") arguments.as_ptr(),
            in("rdx") variables.as_ptr(), out("rcx") _, out("r11") _,
        );
    }
    None
}

fn pointers<'a>(strings: impl Iterator<Item = &'a [u8]>) -> Vec<*const u8> {
    strings.map(<[u8]>::as_ptr).chain([ptr::null()]).collect()
}

fn read_to_end(path: &CStr) -> Option<Vec<u8>> {
    let file = fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut bytes = Vec::new();
    loop {
        bytes.reserve(4096);
        if rustix::io::read(&file, spare_capacity(&mut bytes)).ok()? == 0 {
            return Some(bytes);
        }
    }
}
