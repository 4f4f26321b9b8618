//! The calls that the compiler makes for a program, to register its device code.

use coxa_platform::is_forked;
use coxa_runtime::Result;

use crate::Support::Full;
use crate::api::module;
use crate::caller::{Address, Pointer, Text};
use crate::{Entry, registry};

pub const ENTRIES: &[Entry] = &[
    value_api!(__hipRegisterFatBinary, "4.2", Full, u64, 0, |wrapper: Address| {
        Ok(if is_forked() { 0 } else { registry::add_binary(wrapper) })
    }),
    value_api!(__hipUnregisterFatBinary, "4.2", Full, (), (), |binary: u64| {
        unless_forked(|| module::unload(&registry::remove_binary(binary)?))
    }),
    value_api!(
        __hipRegisterFunction,
        "4.2",
        Full,
        (),
        (),
        |binary: u64, key: Address, _stub: Address, name: Text| {
            unless_forked(|| registry::add_kernel(binary, key, name))
        }
    ),
    value_api!(
        __hipRegisterVar,
        "4.2",
        Full,
        (),
        (),
        |binary: u64, key: Address, _shadow: Address, name: Text| {
            unless_forked(|| registry::add_variable(binary, key, name))
        }
    ),
    value_api!(
        __hipRegisterManagedVar,
        "4.2",
        Full,
        (),
        (),
        |binary: u64,
         slot: Pointer<Address>,
         initial_value: Address,
         name: Text,
         bytes: usize,
         alignment: u32| {
            slot.write_with(|| registry::allocate_managed_variable(initial_value, bytes, alignment))?;
            unless_forked(|| registry::add_managed_variable(binary, slot, name, bytes as u64))
        }
    ),
    value_api!(
        __hipRegisterSurface,
        "4.2",
        Full,
        (),
        (),
        |binary: u64, key: Address, _shadow: Address, name: Text| {
            unless_forked(|| registry::add_variable(binary, key, name))
        }
    ),
    value_api!(
        __hipRegisterTexture,
        "4.2",
        Full,
        (),
        (),
        |binary: u64, key: Address, _shadow: Address, name: Text| {
            unless_forked(|| registry::add_variable(binary, key, name))
        }
    ),
];

/// A forked child runs its parent's exit handlers, and may load libraries that it never calls.
fn unless_forked(register: impl FnOnce() -> Result<()>) -> Result<()> {
    if is_forked() { Ok(()) } else { register() }
}
