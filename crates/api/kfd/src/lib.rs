//! An `LD_PRELOAD` library for `coxa run --hsa`. Clients look for AMD's driver before they call HSA, so it turns
//! the paths that they try into ones that exist.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::LazyLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// Any C function whose arguments are integers or pointers, which travel in the same registers and stack slots.
/// `syscall` has the most: a number and six arguments.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;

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

/// The C library's function of some name. No lock guards it, since locks make system calls.
struct Next(&'static str, AtomicPtr<c_void>);

impl Next {
    fn get(&self) -> Option<Function> {
        let Self(terminated_name, found) = self;
        // SAFETY: the name is a C string, and each one is of such a function.
        unsafe {
            if found.load(Relaxed).is_null() {
                found.store(libc::dlsym(libc::RTLD_NEXT, terminated_name.as_ptr().cast()), Relaxed);
            }
            std::mem::transmute::<*mut c_void, Option<Function>>(found.load(Relaxed))
        }
    }
}

/// Each entry gives the place of the path among the arguments, if there is one.
macro_rules! interpose {
    ($($name:ident: $place:expr;)*) => {$(
        /// # Safety
        /// As for the C library's function.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize,
        ) -> usize {
            static NEXT: Next = Next(concat!(stringify!($name), "\0"), AtomicPtr::new(std::ptr::null_mut()));
            // Looking up takes the dynamic loader's lock. Later, its holder could be waiting for this thread.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static LOOK_UP: extern "C" fn() = {
                extern "C" fn look_up() {
                    NEXT.get();
                    LazyLock::force(&DRIVER_STATE);
                }
                look_up
            };
            let (mut args, place): (_, fn(usize) -> Option<usize>) = ([a, b, c, d, e, f, g], $place);
            // SAFETY: the C library's function gets what this one got.
            unsafe {
                if let Some(place) = place(a) {
                    args[place] = redirect(args[place]);
                }
                let [a, b, c, d, e, f, g] = args;
                NEXT.get().map_or(usize::MAX, |next| next(a, b, c, d, e, f, g))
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
