//! A launch's shape, and checking its arguments against the kernel's metadata.

use std::sync::Arc;

use coxa_object::ArgumentKind;
use coxa_runtime::{Cooperation, Launch, Shape, ensure};

use self::sealed::Value;
use crate::buffer::KeepAlive;
use crate::error::Public;
use crate::{Buffer, Device, Kernel, Pod, Result};

/// The blocks of a launch, and the threads of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    blocks: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
    is_cooperative: bool,
}

impl Grid {
    /// As `<<<blocks, threads>>>`.
    pub fn new(blocks: [u32; 3], threads: [u32; 3]) -> Self {
        Self { blocks, threads, shared_bytes: 0, is_cooperative: false }
    }

    /// Enough blocks of `threads`, along x, to give each of `items` a thread.
    pub fn covering(items: u32, threads: u32) -> Self {
        Self::new([items.div_ceil(threads.max(1)), 1, 1], [threads, 1, 1])
    }

    /// Gives each block this much `extern __shared__` memory.
    pub fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }

    /// Keeps all the blocks running at once, so that `grid.sync()` works.
    pub fn cooperative(self) -> Self {
        Self { is_cooperative: true, ..self }
    }
}

/// What a kernel can be given: a [`Buffer`] for a pointer, and plain data for anything else.
pub trait Argument: sealed::Sealed {}

impl<T: Pod> Argument for T {}
impl<T: Pod> Argument for Buffer<T> {}

mod sealed {
    use super::{Buffer, Device, KeepAlive, Pod};

    pub enum Value<'a> {
        Bytes(&'a [u8]),
        Pointer(u64, Device, &'a KeepAlive),
    }

    pub trait Sealed {
        fn value(&self) -> Value<'_>;
    }

    impl<T: Pod> Sealed for T {
        fn value(&self) -> Value<'_> {
            Value::Bytes(bytemuck::bytes_of(self))
        }
    }

    impl<T: Pod> Sealed for Buffer<T> {
        fn value(&self) -> Value<'_> {
            Value::Pointer(self.address(), self.device, &self.keep_alive)
        }
    }
}

pub(crate) fn prepare(
    device: Device,
    kernel: &Kernel,
    grid: Grid,
    arguments: &[&dyn Argument],
) -> Result<Arc<Launch>> {
    device.check_owns(kernel.module.device(), "kernel")?;
    let shape = Shape::of_blocks(grid.blocks, grid.threads, grid.shared_bytes.into()).public()?;
    let cooperation = grid.is_cooperative.then(|| Cooperation::alone(&shape));
    let pack = |kernel: &coxa_object::Kernel, block: &mut [u8]| {
        let wanted = kernel.explicit_arguments().count();
        let given = arguments.len();
        ensure!(wanted == given, InvalidValue, "it takes {wanted} arguments, and was given {given}");
        for (index, (slot, argument)) in kernel.explicit_arguments().zip(arguments).enumerate() {
            let bytes = &mut block[slot.offset as usize..][..slot.size as usize];
            write(device, slot.kind, argument.value(), bytes)
                .map_err(|error| error.about(format_args!("argument {index}")))?;
        }
        Ok(())
    };
    Launch::new(kernel.function.clone(), shape, cooperation, pack).public().map(Arc::new)
}

fn write(device: Device, kind: ArgumentKind, value: Value<'_>, slot: &mut [u8]) -> coxa_runtime::Result<()> {
    let is_pointer = kind == ArgumentKind::GlobalBuffer;
    let bytes = match value {
        Value::Bytes(bytes) => {
            ensure!(!is_pointer, InvalidValue, "it is a pointer, so pass a `Buffer`");
            bytes
        }
        Value::Pointer(address, owner, _) => {
            ensure!(is_pointer, InvalidValue, "it is a value of {} bytes, not a pointer", slot.len());
            ensure!(owner == device, InvalidValue, "the buffer is of another device");
            &address.to_le_bytes()
        }
    };
    ensure!(
        bytes.len() == slot.len(),
        InvalidValue,
        "it has {} bytes, and was given {}",
        slot.len(),
        bytes.len()
    );
    slot.copy_from_slice(bytes);
    Ok(())
}

/// What keeps the arguments' memory alive.
pub(crate) fn keep_alives<'a>(arguments: &'a [&dyn Argument]) -> impl Iterator<Item = KeepAlive> + 'a {
    arguments.iter().filter_map(|argument| match argument.value() {
        Value::Pointer(.., keep_alive) => Some(keep_alive.clone()),
        Value::Bytes(_) => None,
    })
}
