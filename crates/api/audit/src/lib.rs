//! An `LD_AUDIT` library that makes the dynamic loader open Coxa's libraries in place of AMD's.
//!
//! `LD_LIBRARY_PATH` loses to a program's `DT_RPATH`, and does nothing for a library opened by its full
//! path, as Python wheels do. The loader asks an audit library about both. See rtld-audit(7).
//!
//! The copy that the command carries depends on no library. The loader would give it a C library of its own, and
//! valgrind would watch that one in place of the program's.
#![cfg_attr(panic = "abort", no_std)]

extern crate alloc;

#[cfg(panic = "abort")]
mod freestanding;
mod process;
mod replacements;
mod thread_storage;

use core::ffi::{CStr, c_char, c_long, c_uint};

/// The start of the loader's record of an object.
#[repr(C)]
pub struct LinkMap {
    _base: usize,
    name: *const c_char,
}

/// The first version of the audit interface has all that is needed.
const AUDIT_VERSION: c_uint = 1;
const ACTIVITY_CONSISTENT: c_uint = 0;

#[unsafe(no_mangle)]
pub extern "C" fn la_version(_loader_version: c_uint) -> c_uint {
    AUDIT_VERSION
}

/// Called with the name that was asked for, and then with each path at which the loader would look for it.
///
/// # Safety
/// `name` must be a C string, and `cookie` as the loader set it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    cookie: *const *const LinkMap,
    stage: c_uint,
) -> *const c_char {
    // SAFETY: a cookie starts as the address of the link map of the object that asks, whose name is a C string.
    let asker = || unsafe { CStr::from_ptr((**cookie).name) };
    // SAFETY: the loader passes a C string.
    replacements::find(unsafe { CStr::from_ptr(name) }, stage, asker).map_or(name, CStr::as_ptr)
}

/// Called for each object once it is mapped. It asks to hear of none of the object's symbols.
///
/// # Safety
/// `object` must be as the loader set it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objopen(object: &LinkMap, _namespace: c_long, _cookie: *mut usize) -> c_uint {
    // SAFETY: the name is a C string.
    thread_storage::make_room_for(unsafe { CStr::from_ptr(object.name) });
    0
}

/// The objects are first consistent when the program's own libraries are loaded, before any of their code runs.
#[unsafe(no_mangle)]
pub extern "C" fn la_activity(_cookie: *mut usize, activity: c_uint) {
    if activity == ACTIVITY_CONSISTENT {
        thread_storage::end_start_up();
    }
}
