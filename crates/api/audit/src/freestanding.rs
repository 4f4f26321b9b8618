//! What the compiler expects of the C library and of `std`.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr;

use rustix::mm::{self, MapFlags, ProtFlags};

/// There are few allocations, so each has its own pages.
struct Pages;

#[global_allocator]
static ALLOCATOR: Pages = Pages;

// SAFETY: each block is a mapping of its own, and nothing here needs more alignment than a page has.
unsafe impl GlobalAlloc for Pages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks an address that is free.
        let mapped = unsafe { mm::mmap_anonymous(ptr::null_mut(), layout.size(), access, MapFlags::PRIVATE) };
        mapped.map_or(ptr::null_mut(), |start| start.cast())
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: `alloc` mapped it.
        _ = unsafe { mm::munmap(start.cast(), layout.size()) };
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: it only ends the process.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}

// Written in Rust, these loops would be compiled into calls to themselves. The last two names are for unwinding, which
// `alloc` was built for and which never happens.
core::arch::global_asm!(
    ".macro function name; .globl \\name; .hidden \\name; \\name:; .endm",
    "function memmove; cmp rdi, rsi; jbe memcpy; mov rax, rdi; mov rcx, rdx",
    "lea rsi, [rsi + rdx - 1]; lea rdi, [rdi + rdx - 1]; std; rep movsb; cld; ret",
    "function memcpy; mov rax, rdi; mov rcx, rdx; rep movsb; ret",
    "function memset; mov r8, rdi; mov eax, esi; mov rcx, rdx; rep stosb; mov rax, r8; ret",
    "function strlen; mov rax, -1; 2: inc rax; cmp byte ptr [rdi + rax], 0; jne 2b; ret",
    "function memcmp; function bcmp; xchg rsi, rdi; mov rcx, rdx; xor eax, eax; repe cmpsb; seta al; sbb eax, 0; ret",
    "function rust_eh_personality; function _Unwind_Resume; ud2",
);
