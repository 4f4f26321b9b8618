//! Launches that are set up over several calls: the compiler's code for `<<<>>>`, and `hipConfigureCall`.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use coxa_runtime::{Error, Result, error};
use smallvec::SmallVec;

use crate::Entry;
use crate::Support::Full;
use crate::api::arguments::Arguments;
use crate::api::launch::{Callee, Configuration};
use crate::api::module::KernelKey;
use crate::api::stream::StreamHandle;
use crate::caller::{Address, Pointer, read_bytes};
use crate::types::Dim3;

pub const ENTRIES: &[Entry] = &[
    api!(
        __hipPushCallConfiguration,
        "4.2",
        Full,
        |blocks: Dim3, block: Dim3, lds_bytes: usize, stream: StreamHandle| {
            push(Configuration { blocks, block, lds_bytes, stream })
        }
    ),
    api!(
        __hipPopCallConfiguration,
        "4.2",
        Full,
        |blocks: Pointer<Dim3>,
         block: Pointer<Dim3>,
         lds_bytes: Pointer<usize>,
         stream: Pointer<StreamHandle>| {
            let (configuration, _) = pop()?;
            blocks.write(configuration.blocks)?;
            block.write(configuration.block)?;
            lds_bytes.write(configuration.lds_bytes)?;
            stream.write(configuration.stream)
        }
    ),
    api!(hipConfigureCall, "4.2", Full, |blocks: Dim3,
                                         block: Dim3,
                                         lds_bytes: usize,
                                         stream: StreamHandle| {
        push(Configuration { blocks, block, lds_bytes, stream })
    }),
    api!(hipSetupArgument, "4.2", Full, |argument: Address, bytes: usize, offset: usize| set_up_argument(
        argument, bytes, offset
    )),
    api!(hipLaunchByPtr, "4.2", Full, |kernel: KernelKey| {
        let (configuration, mut packed) = pop()?;
        packed.resize(MAX_SET_UP_BYTES, 0);
        let arguments = Arguments::Packed(packed.as_ptr() as u64);
        configuration.request(Callee::Kernel(kernel), arguments)?.submit()
    }),
];

/// The size of the block that `hipSetupArgument` fills.
const MAX_SET_UP_BYTES: usize = 64 << 10;

/// A configuration, and the arguments that `hipSetupArgument` has packed for it.
type Pending = (Configuration, Vec<u8>);

thread_local! {
    /// A stack, since working out an argument may launch another kernel. It is never dropped, so that exit
    /// handlers can launch.
    static PENDING: RefCell<ManuallyDrop<SmallVec<[Pending; 2]>>> = RefCell::default();
}

fn push(configuration: Configuration) -> Result<()> {
    PENDING.with_borrow_mut(|pending| pending.push((configuration, Vec::new())));
    Ok(())
}

fn pop() -> Result<Pending> {
    PENDING.with_borrow_mut(|pending| pending.pop()).ok_or_else(unconfigured)
}

fn set_up_argument(argument: Address, bytes: usize, offset: usize) -> Result<()> {
    let end = offset.checked_add(bytes).filter(|&end| end <= MAX_SET_UP_BYTES);
    let end = end.ok_or_else(|| error!(InvalidValue, "arguments take at most {MAX_SET_UP_BYTES} bytes"))?;
    PENDING.with_borrow_mut(|pending| {
        let (_, packed) = pending.last_mut().ok_or_else(unconfigured)?;
        packed.resize(packed.len().max(end), 0);
        read_bytes(argument, &mut packed[offset..end])
    })
}

fn unconfigured() -> Error {
    error!(MissingConfiguration, "no launch was configured; call a kernel with <<<grid, block>>>")
}
