//! The C library's functions that take a path, or that tell what a file is, and those that skip exit handlers.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU32};

use crate::render_node::{self, RenderNode};
use crate::{paths, runtime};

/// Enough for any function here: `syscall` takes a number and six arguments.
type Arguments = [usize; 7];

/// Stands for any C function whose arguments are integers or pointers: on x86-64 they are all passed alike, and a
/// function ignores extra ones.
type CFunction = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;

/// -1, for a function that the C library lacks.
const FAILURE: usize = usize::MAX;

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
                let name = terminated_name.as_ptr().cast();
                let found = libc::dlsym(libc::RTLD_NEXT, name);
                let is_realpath = *terminated_name == "realpath\0";
                address.store(if is_realpath { current_realpath(found) } else { found }, Relaxed);
                // Otherwise the program's next `dlerror` would report a function that is missing here.
                if address.load(Relaxed).is_null() {
                    libc::dlerror();
                }
            }
            core::mem::transmute::<*mut c_void, Option<CFunction>>(address.load(Relaxed))
        }
    }

    /// # Safety
    /// The arguments must suit the function.
    unsafe fn call(&self, [a, b, c, d, e, f, g]: Arguments) -> usize {
        // SAFETY: the caller's promise.
        self.get().map_or(FAILURE, |function| unsafe { function(a, b, c, d, e, f, g) })
    }
}

/// Before glibc 2.36, `dlsym` gives a function's oldest version, and that of `realpath` refuses a null buffer.
fn current_realpath(found: *mut c_void) -> *mut c_void {
    type Dlvsym = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char) -> *mut c_void;
    // SAFETY: that is its signature, and the names are C strings. It is looked up, since a child may use musl.
    unsafe {
        let dlvsym = libc::dlsym(libc::RTLD_DEFAULT, c"dlvsym".as_ptr());
        let Some(dlvsym) = core::mem::transmute::<*mut c_void, Option<Dlvsym>>(dlvsym) else {
            libc::dlerror();
            return found;
        };
        let version = |version: &CStr| dlvsym(libc::RTLD_NEXT, c"realpath".as_ptr(), version.as_ptr());
        // A tail call would make the search start from this library's caller.
        core::hint::black_box(if found == version(c"GLIBC_2.2.5") { version(c"GLIBC_2.3") } else { found })
    }
}

fn errno() -> *mut c_int {
    // SAFETY: it has no arguments, and gives this thread's own variable.
    unsafe { libc::__errno_location() }
}

fn fail(code: c_int, result: usize) -> usize {
    // SAFETY: the variable is this thread's own.
    unsafe { *errno() = code };
    result
}

/// Calls a function whose argument `index` is a path. If that is redirected, `call` stands in for the function. It is
/// given the new arguments, and the path as it was.
///
/// # Safety
/// As for the function.
unsafe fn redirecting(
    original: &Original,
    arguments: Arguments,
    index: usize,
    call: impl FnOnce(Arguments, &[u8]) -> usize,
) -> usize {
    // SAFETY: a path is null or a C string, and the original gets the caller's other arguments unchanged.
    unsafe {
        let path = (arguments[index] != 0).then(|| text(arguments[index]));
        let Some(path) = path.filter(|path| paths::may_be_drivers(path)) else {
            return original.call(arguments);
        };
        with_large_frame(|| {
            let saved = *errno();
            let redirected = paths::redirect(path);
            *errno() = saved;
            let Some(redirected) = &redirected else { return original.call(arguments) };
            let mut arguments = arguments;
            arguments[index] = redirected.as_ptr() as usize;
            call(arguments, path)
        })
    }
}

/// Keeps the buffers for paths off the stacks of other calls.
#[cold]
#[inline(never)]
fn with_large_frame<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// # Safety
/// It must be a C string.
unsafe fn text<'t>(address: usize) -> &'t [u8] {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(address as *const c_char) }.to_bytes()
}

/// Calls a function whose argument `INDEX` is a path.
///
/// # Safety
/// As for the function.
unsafe fn path<const INDEX: usize>(original: &Original, arguments: Arguments) -> usize {
    // SAFETY: the caller's promise.
    unsafe { redirecting(original, arguments, INDEX, |arguments, _| original.call(arguments)) }
}

/// The same for a function that takes the flags of `open` next. Later runs use the same files, so none is ever
/// written. A device opens whatever the flags are.
///
/// # Safety
/// As for the function.
unsafe fn with_flags<const INDEX: usize>(original: &Original, arguments: Arguments) -> usize {
    const WRITES: usize = (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) as usize;
    let call = |mut arguments: Arguments, path: &[u8]| {
        if arguments[INDEX + 1] & WRITES != 0 && !path.starts_with(b"/dev/") {
            return fail(libc::EACCES, FAILURE);
        }
        arguments[INDEX + 1] &= !WRITES;
        // SAFETY: the caller's promise.
        unsafe { original.call(arguments) }
    };
    // SAFETY: the caller's promise.
    unsafe { redirecting(original, arguments, INDEX, call) }
}

/// The same for `fopen` and `freopen`.
///
/// # Safety
/// As for the function.
unsafe fn with_mode(original: &Original, arguments: Arguments) -> usize {
    // SAFETY: the caller's promise, and the mode is a C string.
    unsafe {
        redirecting(original, arguments, 0, |mut arguments, path| {
            if text(arguments[1]).iter().any(|letter| b"wa+".contains(letter)) {
                if !path.starts_with(b"/dev/") {
                    return fail(libc::EACCES, 0);
                }
                arguments[1] = c"re".as_ptr() as usize;
            }
            original.call(arguments)
        })
    }
}

/// The same for a function that then writes a `stat` to the next argument.
///
/// # Safety
/// As for the function.
unsafe fn status<const INDEX: usize>(original: &Original, arguments: Arguments) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        redirecting(original, arguments, INDEX, |arguments, _| {
            disguise(original.call(arguments), arguments[INDEX + 1], || {
                RenderNode::at(text(arguments[INDEX]))
            })
        })
    }
}

/// Calls a function that writes the `stat` of the descriptor in argument `INDEX` to the next.
///
/// # Safety
/// As for the function.
unsafe fn descriptor_status<const INDEX: usize>(original: &Original, arguments: Arguments) -> usize {
    let node = || RenderNode::opened_as(arguments[INDEX] as c_int);
    // SAFETY: the caller's promise.
    unsafe { disguise(original.call(arguments), arguments[INDEX + 1], node) }
}

/// # Safety
/// If `result` is that of a success, `status` must be the address of a `stat`.
unsafe fn disguise(result: usize, status: usize, node: impl FnOnce() -> Option<RenderNode>) -> usize {
    if result as c_int == 0 && render_node::is_in_use() {
        // SAFETY: the caller's promise.
        let status = unsafe { &mut *(status as *mut libc::stat) };
        // Few files are empty, so this spares most of them the look-up.
        if status.st_size == 0 && status.st_mode & libc::S_IFMT == libc::S_IFREG {
            with_large_frame(|| node().map(|node| node.disguise(status)));
        }
    }
    result
}

/// # Safety
/// As for `ioctl`.
unsafe fn control(original: &Original, arguments: Arguments) -> usize {
    let [descriptor, request, argument, ..] = arguments;
    // SAFETY: the caller's promise.
    unsafe {
        let answer =
            || RenderNode::opened_as(descriptor as c_int).map(|node| node.ioctl(request as u32, argument));
        let is_for_node = render_node::is_in_use() && RenderNode::is_request(request as u32);
        match is_for_node.then(|| with_large_frame(answer)).flatten() {
            None => original.call(arguments),
            Some(Some(())) => 0,
            Some(None) => fail(libc::EINVAL, FAILURE),
        }
    }
}

/// Calls a function that resolves a path's links. Its result must not show where the files really are.
///
/// # Safety
/// As for the function.
unsafe fn resolve(original: &Original, arguments: Arguments) -> usize {
    // SAFETY: the caller's promise. The result is null or a C string that the caller may change.
    unsafe {
        redirecting(original, arguments, 0, |arguments, _| {
            let result = original.call(arguments);
            if let Some(root) = (result != 0).then(runtime::root).flatten()
                && let Some(rest) = text(result).strip_prefix(root)
            {
                (result as *mut u8).copy_from(rest.as_ptr(), rest.len() + 1);
            }
            result
        })
    }
}

/// Julia's libuv calls `statx` by its number, with the path after the number and a descriptor.
///
/// # Safety
/// As for `syscall`.
unsafe fn by_number(original: &Original, arguments: Arguments) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        if arguments[0] == libc::SYS_statx as usize {
            path::<2>(original, arguments)
        } else {
            original.call(arguments)
        }
    }
}

/// Under `--strict`, the runtime puts the process's ID here when work on the device fails.
#[unsafe(no_mangle)]
pub static coxa_failed_process: AtomicU32 = AtomicU32::new(0);

/// Ends the process with no exit handlers, so the runtime cannot change its status.
///
/// # Safety
/// As for the function.
unsafe fn leave(original: &Original, mut arguments: Arguments) -> usize {
    // SAFETY: `getpid` has no arguments, and the original takes any status.
    unsafe {
        if arguments[0] as u8 == 0 && coxa_failed_process.load(Relaxed) == libc::getpid() as u32 {
            arguments[0] = 1;
        }
        original.call(arguments)
    }
}

/// Defines each function as a call of its handler.
macro_rules! interpose {
    ($($handler:expr => $($name:ident)+;)*) => {$($(
        /// # Safety
        /// As for the C library's function.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize,
        ) -> usize {
            static ORIGINAL: Original = Original {
                terminated_name: concat!(stringify!($name), "\0"),
                address: AtomicPtr::new(core::ptr::null_mut()),
            };
            // `dlsym` takes the dynamic loader's lock, so it runs when this library is loaded. At a first call, the
            // lock's holder could be waiting for the calling thread.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static LOOK_UP: extern "C" fn() = {
                extern "C" fn look_up() {
                    ORIGINAL.get();
                }
                look_up
            };
            // SAFETY: the arguments are the caller's.
            unsafe { $handler(&ORIGINAL, [a, b, c, d, e, f, g]) }
        }
    )+)*};
}

// The names with `__` are what fortified programs and those built for glibc before 2.33 call.
interpose! {
    with_flags::<0> => open open64 __open_2 __open64_2;
    with_flags::<1> => openat openat64 __openat_2 __openat64_2;
    with_mode => fopen fopen64 freopen freopen64;
    path::<0> => opendir scandir scandir64 access eaccess euidaccess readlink __readlink_chk chdir
        getxattr lgetxattr listxattr llistxattr;
    path::<1> => faccessat statx readlinkat;
    status::<0> => stat stat64 lstat lstat64;
    status::<1> => fstatat fstatat64 __xstat __xstat64 __lxstat __lxstat64;
    status::<2> => __fxstatat __fxstatat64;
    descriptor_status::<0> => fstat fstat64;
    descriptor_status::<1> => __fxstat __fxstat64;
    control => ioctl;
    resolve => realpath __realpath_chk canonicalize_file_name;
    by_number => syscall;
    leave => _exit _Exit quick_exit;
}
