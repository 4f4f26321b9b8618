//! An `LD_PRELOAD` library for `coxa run --hsa`. Clients look for the files of AMD's kernel driver (KFD) before they
//! call HSA, so this redirects those paths to files that exist.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::LazyLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// Stands for any C function whose arguments are integers or pointers: on x86-64 they are all passed alike, and a
/// function ignores extra ones. It needs seven, because `syscall` takes a number and six arguments.
type CFunction = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;

/// -1, for a function that the C library lacks.
const FAILURE: usize = usize::MAX;

/// The path of the file beside this library that stands in for the driver's `initstate`.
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
    // SAFETY: the path is not null, so it is a C string.
    match (path != 0).then(|| unsafe { CStr::from_ptr(path as *const c_char) }.to_bytes()) {
        Some(b"/dev/kfd") => c"/dev/null".as_ptr() as usize,
        Some(b"/sys/module/amdgpu/initstate") => DRIVER_STATE.as_ptr() as usize,
        _ => path,
    }
}

/// The C library's function that this library interposes. It has no lock, since a lock would call `syscall`.
struct Original {
    terminated_name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Original {
    fn get(&self) -> Option<CFunction> {
        let Self { terminated_name, address } = self;
        // SAFETY: the name is a C string, and it names a function that `CFunction` stands for.
        unsafe {
            if address.load(Relaxed).is_null() {
                address.store(libc::dlsym(libc::RTLD_NEXT, terminated_name.as_ptr().cast()), Relaxed);
            }
            std::mem::transmute::<*mut c_void, Option<CFunction>>(address.load(Relaxed))
        }
    }
}

/// Each entry is a function from the first argument to the index of the argument that is a path, if any is.
macro_rules! interpose {
    ($($name:ident: $path_index:expr;)*) => {$(
        /// # Safety
        /// As for the C library's function.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize,
        ) -> usize {
            static ORIGINAL: Original = Original {
                terminated_name: concat!(stringify!($name), "\0"),
                address: AtomicPtr::new(std::ptr::null_mut()),
            };
            // `dlsym` and `dladdr` take the dynamic loader's lock, so they run when this library is loaded. At a
            // first call, the lock's holder could be waiting for the calling thread.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static LOOK_UP: extern "C" fn() = {
                extern "C" fn look_up() {
                    ORIGINAL.get();
                    LazyLock::force(&DRIVER_STATE);
                }
                look_up
            };
            let mut args = [a, b, c, d, e, f, g];
            let path_index: fn(usize) -> Option<usize> = $path_index;
            // SAFETY: a path is null or a C string, and the original gets the caller's other arguments unchanged.
            unsafe {
                if let Some(index) = path_index(a) {
                    args[index] = redirect(args[index]);
                }
                let [a, b, c, d, e, f, g] = args;
                ORIGINAL.get().map_or(FAILURE, |original| original(a, b, c, d, e, f, g))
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
    // Julia's libuv calls `statx` by its number, with the path after the number and a descriptor.
    syscall: |number| (number == libc::SYS_statx as usize).then_some(2);
}
