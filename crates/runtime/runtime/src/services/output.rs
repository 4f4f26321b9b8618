//! Writes a kernel's text through C's streams, so that it stays in order with the program's own output.

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    static mut stderr: *mut libc::FILE;
}

/// Collects the lines of many lanes, to write them at once.
#[derive(Default)]
pub(super) struct Output {
    normal: Vec<u8>,
    errors: Vec<u8>,
}

impl Output {
    pub fn stream(&mut self, is_error: bool) -> &mut Vec<u8> {
        if is_error { &mut self.errors } else { &mut self.normal }
    }

    pub fn flush(self) {
        // SAFETY: the C library keeps both streams valid, and locks them in each call.
        unsafe {
            for (text, stream) in [(self.normal, stdout), (self.errors, stderr)] {
                if !text.is_empty() {
                    libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream);
                    libc::fflush(stream);
                }
            }
        }
    }
}
