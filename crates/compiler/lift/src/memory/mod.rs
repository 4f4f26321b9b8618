//! Loads, stores and atomics. Each encoding works out where an access goes, and `access` carries it out.

mod access;
pub(crate) mod buffer;
mod components;
pub(crate) mod descriptor;
pub(crate) mod flat;
mod format;
pub(crate) mod image;
pub(crate) mod lds;
pub(crate) mod scalar;
mod swizzle;
mod table;
pub(crate) mod tensor;
mod transpose;

pub(crate) use access::Action;
pub(crate) use table::plain_action;
