//! The API list, one file for each family of calls.

pub mod arguments;
pub mod array;
mod channels;
mod context;
pub mod copy;
pub mod copy_parameters;
pub mod copy_strided;
mod device;
mod device_attributes;
mod errors;
pub mod event;
pub mod fill;
mod function;
mod graph;
mod ipc;
pub mod launch;
mod launch_multi_device;
mod launch_stack;
mod managed;
mod memory;
pub mod module;
mod pointer;
mod pool;
mod pool_sharing;
mod properties;
mod property_layouts;
mod registration;
mod rtc;
mod rtc_link;
pub mod stream;
pub mod stream_values;
mod texture;
mod tools;
mod unsupported;
mod virtual_memory;

use crate::Entry;

const FAMILIES: &[&[Entry]] = &[
    array::ENTRIES,
    context::ENTRIES,
    copy::ENTRIES,
    copy_strided::ENTRIES,
    device::ENTRIES,
    device_attributes::ENTRIES,
    errors::ENTRIES,
    event::ENTRIES,
    fill::ENTRIES,
    function::ENTRIES,
    graph::ENTRIES,
    graph::capture::ENTRIES,
    graph::executable::ENTRIES,
    graph::kernel_nodes::ENTRIES,
    graph::kernel_nodes::SETTERS,
    graph::memory_nodes::ENTRIES,
    graph::memory_nodes::SETTERS,
    graph::other_nodes::ENTRIES,
    graph::other_nodes::SETTERS,
    graph::transfer_nodes::ENTRIES,
    graph::transfer_nodes::SETTERS,
    graph::user_object::ENTRIES,
    unsupported::DISCARDING,
    unsupported::EXECUTION_CONTEXTS,
    unsupported::EXTENDED_BATCHES,
    unsupported::EXTERNAL,
    unsupported::SEMAPHORES,
    unsupported::GRAPHICS,
    unsupported::PROFILER,
    unsupported::SPARSE_ARRAYS,
    ipc::ENTRIES,
    launch::ENTRIES,
    launch_multi_device::ENTRIES,
    launch_stack::ENTRIES,
    managed::ENTRIES,
    memory::ENTRIES,
    module::ENTRIES,
    pointer::ENTRIES,
    pool::ENTRIES,
    pool_sharing::ENTRIES,
    properties::ENTRIES,
    registration::ENTRIES,
    rtc::ENTRIES,
    rtc_link::ENTRIES,
    stream::ENTRIES,
    stream_values::ENTRIES,
    texture::ENTRIES,
    texture::reference::ENTRIES,
    tools::ENTRIES,
    virtual_memory::ENTRIES,
];

const COUNT: usize = {
    let mut count = 0;
    let mut family = 0;
    while family < FAMILIES.len() {
        count += FAMILIES[family].len();
        family += 1;
    }
    count
};

/// Every entry point. This is the library's one export, which the stub libraries jump through.
#[unsafe(export_name = "coxa_hip_entries")]
pub static ENTRIES: [Entry; COUNT] = {
    let mut all = [FAMILIES[0][0]; COUNT];
    let mut filled = 0;
    let mut family = 0;
    while family < FAMILIES.len() {
        let rest = all.split_at_mut(filled).1;
        rest.split_at_mut(FAMILIES[family].len()).0.copy_from_slice(FAMILIES[family]);
        filled += FAMILIES[family].len();
        family += 1;
    }
    all
};
