//! Calls into the runtime from compiled code's rare paths. They keep the caller's registers, as LLVM's `preserve_all`
//! convention has it, so that the usual path need not spill its values around them.

use std::arch::naked_asm;

use coxa_workgroup::ServeFn;

use super::services::serve;

/// The function for [`Context::serve_rarely`](coxa_workgroup::Context::serve_rarely).
pub fn serve_rarely() -> ServeFn {
    if std::arch::is_x86_feature_detected!("avx") { keeping_ymm } else { keeping_xmm }
}

macro_rules! keeping {
    ($name:ident, $move:literal, $register:literal, $before_call:literal) => {
        // SAFETY: it keeps the stack aligned, and passes its arguments and the result of `serve` through unchanged.
        #[unsafe(naked)]
        unsafe extern "C" fn $name(_: *mut coxa_workgroup::Context, _: u32, _: u32, _: u32) -> bool {
            naked_asm!(
                ".irp register, rcx, rdx, rsi, rdi, r8, r9, r10",
                "push \\register",
                ".endr",
                "sub rsp, 512",
                ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
                concat!($move, " [rsp + 32 * \\number], ", $register, "\\number"),
                ".endr",
                $before_call,
                "call {serve}",
                ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
                concat!($move, " ", $register, "\\number, [rsp + 32 * \\number]"),
                ".endr",
                "add rsp, 512",
                ".irp register, r10, r9, r8, rdi, rsi, rdx, rcx",
                "pop \\register",
                ".endr",
                "ret",
                serve = sym serve,
            )
        }
    };
}

keeping!(keeping_ymm, "vmovups", "ymm", "vzeroupper");
keeping!(keeping_xmm, "movups", "xmm", "");
