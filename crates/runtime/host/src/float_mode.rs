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

const STANDARD: u64 = if cfg!(target_arch = "x86_64") { 0x1f80 } else { 0 };

#[cfg(target_arch = "x86_64")]
fn exchange(mode: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both pointers are to locals, and the mode is the standard one or one that the thread had.
    unsafe {
        asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const mode, options(nostack))
    };
    old
}

#[cfg(target_arch = "aarch64")]
fn exchange(mode: u64) -> u64 {
    let old;
    // SAFETY: the mode is the standard one or one that the thread had.
    unsafe { asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) mode, options(nostack)) };
    old
}
