//! Compiled kernels are proved clean, and taking out a wait that they need is found.

use coxa_isa::Instruction;
use coxa_isa::Operation::*;
use coxa_object::CodeObject;
use coxa_testkit::{Build, PRELUDE, Random};
use coxa_waits::Plan;

use crate::wave::{instruction_at, walk};

const S_NOP: [u8; 4] = 0xbf80_0000u32.to_le_bytes();

pub fn file_offset(object: &CodeObject, address: u32) -> usize {
    object.code_at(address.into()).unwrap().as_ptr().addr() - object.bytes().as_ptr().addr()
}

fn instructions(object: &CodeObject, start: u64, size: u64) -> Vec<(u32, Instruction)> {
    let at = |address: u32| Some((address, instruction_at(object, address)?));
    let all = std::iter::successors(at(start as u32), |(address, last)| at(address + u32::from(last.size)));
    all.take_while(|&(address, _)| u64::from(address) < start + size).collect()
}

fn waits_for_loads(instruction: &Instruction) -> bool {
    matches!(
        instruction.operation,
        s_waitcnt | s_wait_loadcnt | s_wait_dscnt | s_wait_kmcnt | s_wait_loadcnt_dscnt
    )
}

fn is_found_without(object: &CodeObject, kernel: usize, wait: u32) -> bool {
    let mut bytes = object.bytes().to_vec();
    bytes[file_offset(object, wait)..][..4].copy_from_slice(&S_NOP);
    let mutant = CodeObject::parse(bytes).unwrap();
    let Some(plan) = Plan::of(&mutant, kernel) else { return false };
    let mut random = Random(1);
    (0..100)
        .any(|_| !walk(&mutant, kernel, &plan, &mut || random.below(2) == 0, &mut |_, _, _| ()).is_empty())
}

/// Whether the wait is there for other waves' sake, or is one of those with which every function starts.
fn may_guard_no_load(code: &[(u32, Instruction)], place: usize, function: Option<u64>) -> bool {
    let is_before_barrier = matches!(code[place + 1].1.operation, s_barrier | s_barrier_signal);
    let mut earlier = code[..=place].iter().rev().take_while(|(_, wait)| wait.mnemonic.starts_with("s_wait"));
    is_before_barrier || earlier.any(|&(address, _)| Some(address.into()) == function)
}

#[test]
fn taking_out_a_needed_wait_is_found() {
    for target in ["gfx90a", "gfx942", "gfx1100", "gfx1201", "gfx1250"] {
        let source = format!("{PRELUDE}{}", include_str!("kernels.hip"));
        let object = CodeObject::parse(Build::source(source).target(target).code_object()).unwrap();
        let mut found = 0;
        for (index, kernel) in object.kernels().iter().enumerate() {
            assert!(Plan::of(&object, index).is_none(), "{target}: {}", kernel.name);
            let mut code = instructions(&object, kernel.entry, kernel.code_size);
            let callee = object.functions().first().filter(|_| kernel.name == "calls");
            code.extend(callee.iter().flat_map(|callee| instructions(&object, callee.address, callee.size)));
            for (place, (address, _)) in
                code.iter().enumerate().filter(|(_, (_, wait))| waits_for_loads(wait))
            {
                let is_found = is_found_without(&object, index, *address);
                let is_excused = may_guard_no_load(&code, place, callee.map(|callee| callee.address));
                assert!(is_found || is_excused, "{target}: the wait at {address:#x} in {}", kernel.name);
                found += usize::from(is_found);
            }
        }
        assert!(found >= 20, "{target}: only {found}");
    }
}
