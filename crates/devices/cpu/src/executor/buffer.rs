//! Memory for a workgroup's state. Pages cost nothing until they are touched.

use std::ptr;

pub struct Buffer {
    pub start: *mut u8,
    pub bytes: usize,
}

impl Buffer {
    pub const EMPTY: Self = Self { start: ptr::null_mut(), bytes: 0 };

    pub fn new(bytes: usize) -> Option<Self> {
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping disturbs nothing.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, kind, -1, 0) };
        (start != libc::MAP_FAILED).then(|| Self { start: start.cast(), bytes })
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.bytes > 0 {
            // SAFETY: the mapping is this buffer's own.
            unsafe { libc::munmap(self.start.cast(), self.bytes) };
        }
    }
}
