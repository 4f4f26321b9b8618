//! Streams that wait for, and write, words of memory.

use coxa_runtime::{
    Command, Comparison, Extent, Fill, Region, Result, ValueWait, capture, ensure, error, memory,
};

use crate::Entry;
use crate::api::graph::other_nodes::{self, BatchParameters};
use crate::api::stream::StreamHandle;
use crate::caller::{Address, Pointer};

/// `hipStreamBatchMemOpParams`: the operation, an address, a value and flags, each in a word of its own.
pub type BatchOperation = [u64; 6];

const MAX_OPERATIONS: u32 = 256;

pub const ENTRIES: &[Entry] = &[
    api!(hipStreamWaitValue32, "4.4", |stream: StreamHandle,
                                       word: Address,
                                       value: u32,
                                       test: u32,
                                       mask: u32| {
        stream.resolve()?.submit(wait(word, 4, value.into(), test, mask.into())?)
    }),
    api!(hipStreamWaitValue64, "4.4", |stream: StreamHandle,
                                       word: Address,
                                       value: u64,
                                       test: u32,
                                       mask: u64| {
        stream.resolve()?.submit(wait(word, 8, value, test, mask)?)
    }),
    api!(hipStreamWriteValue32, "4.4", |stream: StreamHandle, word: Address, value: u32, _flags: u32| {
        stream.resolve()?.submit(write(word, 4, value.into())?)
    }),
    api!(hipStreamWriteValue64, "4.4", |stream: StreamHandle, word: Address, value: u64, _flags: u32| {
        stream.resolve()?.submit(write(word, 8, value)?)
    }),
    api!(hipStreamBatchMemOp, "6.4", |stream: StreamHandle,
                                      count: u32,
                                      operations: Pointer<BatchOperation>,
                                      flags: u32| {
        let stream = stream.resolve()?;
        let parameters = BatchParameters { ctx: 0, count, param_array: operations, flags };
        if capture::take(&stream, || other_nodes::batch_content(parameters))? {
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
    let command = |[operation, word, value, test, ..]: BatchOperation| match operation as u32 {
        1 => Some(wait(word, 4, (value as u32).into(), test as u32, u32::MAX.into())),
        2 => Some(write(word, 4, value)),
        4 => Some(wait(word, 8, value, test as u32, u64::MAX)),
        5 => Some(write(word, 8, value)),
        // A flush or a barrier: a stream's operations are in order already.
        3 | 6 => None,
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
    let comparisons = [Comparison::AtLeast, Comparison::Equal, Comparison::And, Comparison::Nor];
    let comparison =
        *comparisons.get(test as usize).ok_or_else(|| error!(InvalidValue, "{test} is not a test"))?;
    Ok(Command::WaitValue(ValueWait { address, word_bytes, comparison, value, mask }))
}

fn write(address: Address, word_bytes: u8, value: u64) -> Result<Command> {
    check_word(address, word_bytes)?;
    let extent = Extent::linear(word_bytes.into());
    Ok(Command::Fill(Fill { target: Region::linear(address), extent, value, element_bytes: word_bytes }))
}
