//! An `LD_PRELOAD` library that shows Coxa's devices in the files of AMD's kernel driver (KFD).
//!
//! Every program under `coxa run` loads it, so it does almost nothing until one names such a file. Then it has
//! Coxa's runtime write them, and leads the path there.
//!
//! It must not change what other calls may do. So it allocates nothing, since `open` and `stat` are allowed in a signal
//! handler. It has no destructors, since a cancelled thread unwinds through it. And the copy that the command carries
//! is built without `std`, which would bind every process to the system's `libgcc_s` and to a recent C library.
#![cfg_attr(panic = "abort", no_std)]

mod interpose;
mod path_buffer;
mod paths;
mod render_node;
mod runtime;

use core::ffi::c_char;

/// AddressSanitizer's shared library refuses to start behind a preloaded one, for fear that it replaces `malloc`.
/// `ASAN_OPTIONS` says the same, for programs that define this function themselves.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: it has no arguments.
    unsafe { libc::abort() }
}

// A child may run on an older C library of its own.
#[cfg(panic = "abort")]
core::arch::global_asm!(
    ".symver dladdr, dladdr@GLIBC_2.2.5",
    ".symver dlerror, dlerror@GLIBC_2.2.5",
    ".symver dlopen, dlopen@GLIBC_2.2.5",
    ".symver dlsym, dlsym@GLIBC_2.2.5",
);

// With an audit library, glibc fails an assertion in a program that has thread-local storage unless a library has some
// too. The C library is such a program, when a script runs it to learn its version.
#[cfg(panic = "abort")]
core::arch::global_asm!(".pushsection .tbss.kept, \"awTR\", @nobits; .zero 1; .popsection");
