//! Reading a kernel's arguments from the caller.

use coxa_object::Kernel;
use coxa_runtime::{MemoryKind, Result, ensure, error, memory};

use crate::caller::{Address, Pointer, read_bytes};

c_numbers! {
    u64 {
        HIP_LAUNCH_PARAM_BUFFER_POINTER = 1,
        HIP_LAUNCH_PARAM_BUFFER_SIZE = 2,
        HIP_LAUNCH_PARAM_END = 3,
    }
}

/// How a launch call gives the arguments.
#[derive(Clone, Copy)]
pub enum Arguments {
    /// `kernelParams`: a pointer to each.
    Pointers(Pointer<Address>),
    /// Laid out as the kernel has them.
    Packed(Address),
}

impl Arguments {
    /// From the `kernelParams` and `extra` of a module launch, of which at most one is given.
    pub fn either(pointers: Pointer<Address>, extra: Pointer<u64>) -> Result<Self> {
        if extra.is_null() {
            return Ok(Self::Pointers(pointers));
        }
        ensure!(pointers.is_null(), InvalidValue, "both kernelParams and extra are given; pass one");
        let mut buffer = None;
        let mut has_size = false;
        // Two pairs of a key and a value, in either order, and then the end.
        for pair in 0..3 {
            match extra.at(2 * pair).read()? {
                HIP_LAUNCH_PARAM_BUFFER_POINTER if buffer.is_none() => {
                    buffer = Some(extra.at(2 * pair + 1).read()?)
                }
                HIP_LAUNCH_PARAM_BUFFER_SIZE if !has_size => has_size = true,
                HIP_LAUNCH_PARAM_END if buffer.is_some() && has_size => break,
                _ => {
                    return Err(error!(
                        InvalidValue,
                        "extra must be {{HIP_LAUNCH_PARAM_BUFFER_POINTER, buffer, HIP_LAUNCH_PARAM_BUFFER_SIZE, \
                         &size, HIP_LAUNCH_PARAM_END}}"
                    ));
                }
            }
        }
        // AMD's runtime never reads the size, and programs that pass a wrong one work there.
        Ok(Self::Packed(buffer.unwrap_or(0)))
    }

    pub fn write(self, kernel: &Kernel, block: &mut [u8]) -> Result<()> {
        match self {
            Self::Pointers(list) => write_each(list, kernel, block),
            Self::Packed(buffer) => write_packed(buffer, kernel, block),
        }
    }
}

fn write_each(list: Pointer<Address>, kernel: &Kernel, block: &mut [u8]) -> Result<()> {
    for (index, argument) in kernel.explicit_arguments().enumerate() {
        ensure!(
            !list.is_null(),
            InvalidValue,
            "the kernel takes {} arguments, but kernelParams is null",
            kernel.explicit_arguments().count()
        );
        let entry = list.at(index).read().map_err(|error| error.about("kernelParams"))?;
        let slot = &mut block[argument.offset as usize..][..argument.size as usize];
        let advice = "Each entry must point at the argument: pass `&ptr`, not `ptr`.";
        if is_on_device(entry) {
            let description = memory::describe(entry).unwrap_or_default();
            return Err(error!(InvalidValue, "kernelParams[{index}] is {entry:#x}, {description}. {advice}"));
        }
        read_bytes(entry, slot).map_err(|error| {
            let count = kernel.explicit_arguments().count();
            error!(InvalidValue, "kernelParams[{index}], of {count}: {error}. {advice}")
        })?;
    }
    Ok(())
}

fn write_packed(buffer: Address, kernel: &Kernel, block: &mut [u8]) -> Result<()> {
    let ends = kernel.explicit_arguments().map(|argument| (argument.offset + argument.size) as usize);
    let needed = ends.max().unwrap_or(0);
    ensure!(
        !is_on_device(buffer),
        InvalidValue,
        "the buffer in extra is device memory; it must be the host's"
    );
    read_bytes(buffer, &mut block[..needed])
        .map_err(|error| error.about(format_args!("the {needed} bytes of arguments in extra")))
}

fn is_on_device(address: Address) -> bool {
    memory::find(address).is_some_and(|allocation| allocation.kind == MemoryKind::Device)
}
