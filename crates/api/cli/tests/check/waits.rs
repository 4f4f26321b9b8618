//! Loads and stores that are used before their waits.

use std::fs;

use coxa_isa::Decoder;
use coxa_object::CodeObject;
use coxa_testkit::{Build, tempdir};

use super::{build, check};

const WAITS: &str = "tests/programs/check/waits.hip";
const S_NOP: [u8; 4] = [0, 0, 0x80, 0xbf];

/// Where each wait of a kernel is in its file, with its text and that of the next instruction that is no wait.
fn waits_of(object: &CodeObject, name: &str) -> Vec<(usize, String, String)> {
    let kernel = &object.kernels()[object.kernel_index(name).unwrap()];
    let decoder = Decoder::new(object.target(), kernel.descriptor.wave_size());
    let mut all = Vec::new();
    let mut address = kernel.entry;
    while address < kernel.entry + kernel.code_size {
        let code = object.code_at(address).unwrap();
        let instruction = decoder.decode(code).unwrap();
        all.push((code.as_ptr() as usize - object.bytes().as_ptr() as usize, decoder.print(&instruction)));
        address += u64::from(instruction.size);
    }
    let is_wait =
        |text: &str| text.starts_with("s_wait") && !text.contains("alu") && !text.contains("depctr");
    let next = |index: usize| all[index..].iter().find(|(_, text)| !is_wait(text)).unwrap().1.clone();
    (0..all.len())
        .filter(|&index| is_wait(&all[index].1))
        .map(|it| (all[it].0, all[it].1.clone(), next(it)))
        .collect()
}

#[test]
fn taking_out_any_wait_is_reported() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("changed.co");
    let arguments = [file.to_str().unwrap(), "blend"];
    let program = build(WAITS, "gfx90a", "-O1");
    for target in ["gfx90a", "gfx942", "gfx1100", "gfx1201"] {
        let bytes = Build::file(WAITS).target(target).flag("-O1").flag("-g").code_object();
        let run = |bytes: &[u8], options: &[&str]| {
            fs::write(&file, bytes).unwrap();
            check(&[&["--gfx", target], options].concat(), &program, &arguments)
        };
        run(&bytes, &[]).assert_passed().assert_no_finding();
        let waits = waits_of(&CodeObject::parse(bytes.clone()).unwrap(), "blend");
        assert!(waits.len() >= 4, "{target}: {waits:?}");
        for (index, (offset, wait, next)) in waits.iter().enumerate() {
            let mut changed = bytes.clone();
            changed[*offset..][..4].copy_from_slice(&S_NOP);
            let outcome = run(&changed, &["--engine", ["compile", "interpret"][index.min(1)]]);
            let noun = if next.starts_with("s_barrier") { "store" } else { "load" };
            assert!(
                outcome.stderr.contains(&format!(" before the wait for its {noun}; ")),
                "{target}, {wait}: {outcome}"
            );
            outcome
                .assert_exited_with(1)
                .assert_stderr_has(&format!("the {noun} was made by thread"))
                .assert_stderr_has("waits.hip:");
            if index == 0 {
                run(&changed, &["--only", "memory,races"]).assert_passed().assert_no_finding();
            }
        }
    }
}

#[test]
fn lds_must_not_be_read_before_a_load_into_it_is_waited_for() {
    let program = build(WAITS, "gfx90a", "-O1");
    let file = Build::file(WAITS).target("gfx942").flag("-O1").flag("-g").code_object_file();
    let run =
        |skips: &str| check(&["--gfx", "gfx942"], &program, &[file.to_str().unwrap(), "into_lds", skips]);
    run("0").assert_passed().assert_no_finding();
    run("1").assert_stderr_has(
        "wait: byte 0 of shared memory is read before the wait for its load; s_waitcnt vmcnt(0)",
    );
    run("2").assert_stderr_has("a wait in the wave that loads, before the barrier, would cover that");
}
