//! Memory that a pool has given back, kept so that the pool's next block needs no new pages. By default a pool gives
//! back everything at each synchronisation, and faulting the pages in again can take longer than the kernels that use
//! them.
//!
//! It is inaccessible while it is here, so a use after free still faults, and the system may take its pages if it runs
//! short.

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};

use coxa_host::sync::Lock;

use crate::arena::Arena;

const MAX_BYTES: u64 = 1 << 30;
const MAX_BLOCKS: usize = 64;

/// The address and size of each block, with the oldest first.
#[derive(Default)]
pub struct SpareBlocks(Lock<VecDeque<(u64, u64)>>);

impl SpareBlocks {
    /// Takes over an allocation of the arena, whose pages are its own.
    pub fn keep(&self, arena: &Arena, address: u64, bytes: u64) {
        if bytes > MAX_BYTES || arena.is_packed(address) || !protect(address, bytes, libc::PROT_NONE) {
            return arena.free(address, bytes);
        }
        // SAFETY: the range is an allocation of the arena, whose contents nobody needs.
        unsafe { libc::madvise(address as *mut c_void, bytes as usize, libc::MADV_FREE) };
        let mut blocks = self.0.lock();
        blocks.push_back((address, bytes));
        let mut surplus = Vec::new();
        while blocks.len() > MAX_BLOCKS || blocks.iter().map(|&(_, bytes)| bytes).sum::<u64>() > MAX_BYTES {
            surplus.extend(blocks.pop_front());
        }
        drop(blocks);
        surplus.into_iter().for_each(|(address, bytes)| arena.free(address, bytes));
    }

    /// A block of just this size, with whatever it last held or with zeros.
    pub fn take(&self, arena: &Arena, bytes: u64) -> Option<u64> {
        let mut blocks = self.0.lock();
        let index = blocks.iter().rposition(|&(_, own)| own == bytes)?;
        let (address, _) = blocks.remove(index)?;
        drop(blocks);
        let is_usable = protect(address, bytes, libc::PROT_READ | libc::PROT_WRITE);
        if !is_usable {
            arena.free(address, bytes);
        }
        is_usable.then_some(address)
    }

    pub fn release(&self, arena: &Arena) {
        let blocks = std::mem::take(&mut *self.0.lock());
        blocks.into_iter().for_each(|(address, bytes)| arena.free(address, bytes));
    }
}

fn protect(address: u64, bytes: u64, protection: c_int) -> bool {
    // SAFETY: the range is an allocation of the arena, to which nothing in Rust refers.
    unsafe { libc::mprotect(address as *mut c_void, bytes as usize, protection) == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arena::tests::read;

    #[test]
    fn a_spare_block_faults_until_it_is_taken() {
        let (arena, spare) = (Arena::reserve_address_space().unwrap(), SpareBlocks::default());
        let address = arena.allocate(10_000).unwrap();
        // SAFETY: it was just allocated.
        unsafe { (address as *mut u8).add(9_999).write(7) };
        spare.keep(&arena, address, 10_000);
        assert_eq!(read(address + 9_999), None);
        assert_eq!(spare.take(&arena, 20_000), None);
        assert_eq!(spare.take(&arena, 10_000), Some(address));
        assert!(matches!(read(address + 9_999), Some(0 | 7)));
    }

    #[test]
    fn only_the_latest_blocks_are_kept() {
        let (arena, spare) = (Arena::reserve_address_space().unwrap(), SpareBlocks::default());
        let sizes = [1, 2, 3].map(|extra| MAX_BYTES / 2 - extra);
        sizes.into_iter().for_each(|bytes| spare.keep(&arena, arena.allocate(bytes).unwrap(), bytes));
        assert_eq!(sizes.map(|bytes| spare.take(&arena, bytes).is_some()), [false, true, true]);
    }
}
