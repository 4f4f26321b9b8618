//! No code makes the analysis or the scoreboard panic or hang.

use coxa_object::CodeObject;
use coxa_testkit::Random;
use coxa_waits::{Plan, Scoreboard};

use crate::mutation::file_offset;
use crate::wave::{decoder, describe, kernel, walk};

const WORDS: usize = 64;

#[test]
fn random_code_and_random_marks() {
    let mut random = Random(1);
    for target in ["gfx803", "gfx906", "gfx90a", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"] {
        let blank = kernel(target, &"s_nop 0;".repeat(WORDS));
        let entry = blank.kernels()[0].entry as u32;
        let decoder = decoder(&blank);
        for _ in 0..300 {
            let mut bytes = blank.bytes().to_vec();
            let mut offset = file_offset(&blank, entry);
            let end = offset + 4 * WORDS;
            while offset + 16 <= end {
                // Sparse words are more often instructions, and more often share registers.
                let word: [u8; 16] = std::array::from_fn(|index| {
                    (random.below(256) & if index % 4 == 3 { 255 } else { random.below(256) }) as u8
                });
                if let Ok(instruction) = decoder.decode(&word) {
                    let size = usize::from(instruction.size);
                    bytes[offset..][..size].copy_from_slice(&word[..size]);
                    offset += size;
                }
            }
            let Some(plan) = Plan::of(&CodeObject::parse(bytes).unwrap(), 0) else { continue };
            let mut scoreboard = Scoreboard::default();
            for _ in 0..200 {
                let address = entry + 4 * random.below(WORDS) as u32;
                if plan.needs_mark(address, random.below(50) == 0) {
                    scoreboard.run(&plan, address, random.below(1 << 20) as u64, &mut |_| ());
                }
                scoreboard.last_ticket().inspect(|&ticket| _ = scoreboard.wait_for(&plan, ticket, address));
            }
        }
    }
}

#[test]
fn a_kernel_that_does_not_exist_has_no_plan() {
    assert!(Plan::of(&kernel("gfx90a", ""), 1).is_none());
}

#[test]
fn a_kernel_that_is_too_much_work_is_followed_in_full() {
    let mut code = "ds_read_b32 v1, v0; v_mov_b32 v2, v1; s_cbranch_scc0 again; s_endpgm; again:".to_owned();
    for first in 3..252 {
        for (last, suffix) in (first..).zip(["", "x2", "x3", "x4"]) {
            code += &format!("s_cbranch_scc0 2; global_load_dword{suffix} v[{first}:{last}], v0, s[0:1];");
            code += &format!("s_cbranch_scc0 2; ds_read_b{} v[{first}:{last}], v0;", 32 * (last - first + 1));
        }
    }
    let object = kernel("gfx906", &(code + "s_cbranch_scc0 again"));
    let plan = Plan::of(&object, 0).unwrap();
    assert_eq!(plan.suspects(), []);
    let hazards = walk(&object, 0, &plan, &mut || false, &mut |_, _, _| ());
    assert_eq!(describe(&hazards), "read v1: s_waitcnt lgkmcnt(0)");
}
