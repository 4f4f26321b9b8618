//! Kernels need rounding to nearest, denormals and no float traps, whatever the program chose for its thread.

use std::arch::asm;

/// Puts the thread's own mode back when it is dropped.
pub struct StandardFloats(u64);

impl StandardFloats {
    pub fn enter() -> Self {
        Self(exchange(STANDARD))
    }
}

impl Drop for StandardFloats {
    fn drop(&mut self) {
        exchange(self.0);
    }
}

/// MXCSR with every exception masked, rounding to nearest and no flushing.
const STANDARD: u64 = 0x1f80;

fn exchange(mode: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both pointers are to locals, and the mode is the standard one or one that the thread had.
    unsafe {
        asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const mode, options(nostack))
    };
    old
}
