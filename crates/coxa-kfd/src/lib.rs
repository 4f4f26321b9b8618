//! An `LD_PRELOAD` library for `coxa run --hsa`. Clients look for AMD's driver before they call HSA, so it turns
//! the paths that they try into ones that exist.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::LazyLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// Any C function whose arguments, six at most, are integers or pointers. They travel in the same registers.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;

/// The file beside this library that says the driver is live.
static DRIVER_STATE: LazyLock<CString> = LazyLock::new(|| {
    // SAFETY: the structure's fields are pointers, which may be null. The loader gives this library's path.
    let own = unsafe {
        let mut own: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(redirect as *const c_void, &mut own) == 0 {
            c""
        } else {
            CStr::from_ptr(own.dli_fname)
        }
    };
    let folder = own.to_bytes().strip_suffix(b"libcoxa_kfd.so").unwrap_or_default();
    CString::new([folder, b"initstate"].concat()).unwrap_or_default()
});

/// # Safety
/// `path` must be null or a C string.
unsafe fn redirect(path: usize) -> usize {
    // SAFETY: the caller's promise.
    match (path != 0).then(|| unsafe { CStr::from_ptr(path as *const c_char) }.to_bytes()) {
        Some(b"/dev/kfd") => c"/dev/null".as_ptr() as usize,
        Some(b"/sys/module/amdgpu/initstate") => DRIVER_STATE.as_ptr() as usize,
        _ => path,
    }
}

/// Each entry gives the place of the path among the arguments, if there is one.
macro_rules! interpose {
    ($($name:ident: $place:expr;)*) => {$(
        /// # Safety
        /// As for the C library's function.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
            // No lock guards it, since locks make system calls.
            static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
            let (mut args, place): (_, fn(usize) -> Option<usize>) = ([a, b, c, d, e, f], $place);
            // SAFETY: the name is a C string, and the C library's function gets what this one got.
            unsafe {
                if NEXT.load(Relaxed).is_null() {
                    NEXT.store(libc::dlsym(libc::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast()), Relaxed);
                }
                if let Some(place) = place(a) {
                    args[place] = redirect(args[place]);
                }
                let [a, b, c, d, e, f] = args;
                let next = std::mem::transmute::<*mut c_void, Option<Function>>(NEXT.load(Relaxed));
                next.map_or(usize::MAX, |next| next(a, b, c, d, e, f))
            }
        }
    )*};
}

interpose! {
    open: |_| Some(0);
    open64: |_| Some(0);
    fopen: |_| Some(0);
    fopen64: |_| Some(0);
    access: |_| Some(0);
    stat: |_| Some(0);
    stat64: |_| Some(0);
    openat: |_| Some(1);
    openat64: |_| Some(1);
    faccessat: |_| Some(1);
    statx: |_| Some(1);
    // Julia's libuv makes this call by its number.
    syscall: |number| (number == libc::SYS_statx as usize).then_some(2);
}
