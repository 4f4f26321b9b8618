//! Streams that wait for, and write, words of memory.

use coxa_runtime::{
    Command, Comparison, Extent, Fill, Region, Result, ValueWait, capture, ensure, error, memory,
};

use crate::Entry;
use crate::Support::Full;
use crate::api::graph::other_nodes::{self, BatchParameters};
use crate::api::stream::StreamHandle;
use crate::caller::{Address, Pointer};

c_numbers! {
    u32 {
        hipStreamMemOpWaitValue32 = 1,
        hipStreamMemOpWriteValue32 = 2,
        hipStreamMemOpFlushRemoteWrites = 3,
        hipStreamMemOpWaitValue64 = 4,
        hipStreamMemOpWriteValue64 = 5,
        hipStreamMemOpBarrier = 6,
    }
    u32 {
        hipStreamWaitValueGte = 0,
        hipStreamWaitValueEq = 1,
        hipStreamWaitValueAnd = 2,
        hipStreamWaitValueNor = 3,
    }
}

c_structs! {
    /// A union, in which a wait and a write have the same layout.
    struct BatchOperation = "hipStreamBatchMemOpParams" {
        operation: u32,
        address: Address = "waitValue.address" | "writeValue.address",
        /// A 32-bit operation sets only the low half.
        value: u64 = "waitValue.value64" | "writeValue.value64",
        flags: u32 = "waitValue.flags" | "writeValue.flags",
        unused: [u64; 2] = "pad[4]..pad[5]",
    }
}

const MAX_OPERATIONS: u32 = 256;

pub const ENTRIES: &[Entry] = &[
    api!(hipStreamWaitValue32, "4.4", Full, |stream: StreamHandle,
                                             word: Address,
                                             value: u32,
                                             test: u32,
                                             mask: u32| {
        stream.resolve()?.submit(wait(word, 4, value.into(), test, mask.into())?)
    }),
    api!(hipStreamWaitValue64, "4.4", Full, |stream: StreamHandle,
                                             word: Address,
                                             value: u64,
                                             test: u32,
                                             mask: u64| {
        stream.resolve()?.submit(wait(word, 8, value, test, mask)?)
    }),
    api!(hipStreamWriteValue32, "4.4", Full, |stream: StreamHandle,
                                              word: Address,
                                              value: u32,
                                              _flags: u32| {
        stream.resolve()?.submit(write(word, 4, value.into())?)
    }),
    api!(hipStreamWriteValue64, "4.4", Full, |stream: StreamHandle,
                                              word: Address,
                                              value: u64,
                                              _flags: u32| {
        stream.resolve()?.submit(write(word, 8, value)?)
    }),
    api!(hipStreamBatchMemOp, "6.4", Full, |stream: StreamHandle,
                                            count: u32,
                                            operations: Pointer<BatchOperation>,
                                            flags: u32| {
        let stream = stream.resolve()?;
        let parameters = BatchParameters { ctx: 0, count, param_array: operations, flags };
        if capture::try_add_node(&stream, || other_nodes::batch_content(parameters))? {
            return Ok(());
        }
        batch(count, operations, flags)?.into_iter().try_for_each(|command| stream.submit(command))
    }),
];

pub fn batch(count: u32, operations: Pointer<BatchOperation>, flags: u32) -> Result<Vec<Command>> {
    ensure!(
        (1..=MAX_OPERATIONS).contains(&count),
        InvalidValue,
        "a batch has 1 to {MAX_OPERATIONS} operations"
    );
    ensure!(flags == 0, InvalidValue, "the flags must be 0");
    let command = |BatchOperation { operation, address, value, flags, .. }| match operation {
        hipStreamMemOpWaitValue32 => Some(wait(address, 4, (value as u32).into(), flags, u32::MAX.into())),
        hipStreamMemOpWriteValue32 => Some(write(address, 4, value)),
        hipStreamMemOpWaitValue64 => Some(wait(address, 8, value, flags, u64::MAX)),
        hipStreamMemOpWriteValue64 => Some(write(address, 8, value)),
        // A stream's operations are in order already.
        hipStreamMemOpFlushRemoteWrites | hipStreamMemOpBarrier => None,
        other => Some(Err(error!(InvalidValue, "{other} is not a hipStreamBatchMemOpType"))),
    };
    operations.read_list(count as usize)?.into_iter().filter_map(command).collect()
}

fn check_word(address: Address, word_bytes: u8) -> Result<()> {
    memory::get(address)?.check_holds(address, word_bytes.into())?;
    ensure!(
        address.is_multiple_of(u64::from(word_bytes)),
        InvalidValue,
        "{address:#x} is not {word_bytes}-byte aligned"
    );
    Ok(())
}

fn wait(address: Address, word_bytes: u8, value: u64, test: u32, mask: u64) -> Result<Command> {
    check_word(address, word_bytes)?;
    let comparison = match test {
        hipStreamWaitValueGte => Comparison::AtLeast,
        hipStreamWaitValueEq => Comparison::Equal,
        hipStreamWaitValueAnd => Comparison::And,
        hipStreamWaitValueNor => Comparison::Nor,
        _ => return Err(error!(InvalidValue, "{test} is not a test")),
    };
    Ok(Command::WaitValue(ValueWait { address, word_bytes, comparison, value, mask }))
}

fn write(address: Address, word_bytes: u8, value: u64) -> Result<Command> {
    check_word(address, word_bytes)?;
    let extent = Extent::linear(word_bytes.into());
    Ok(Command::Fill(Fill { target: Region::linear(address), extent, value, element_bytes: word_bytes }))
}
