//! Kernels that are shaped for the code generator's fast paths agree with the interpreter on unoptimised IR.

use coxa_host::settings::Engine;
use coxa_testkit::Random;

use crate::harness::{Form, Kernel, TARGETS, compile, executor};

/// The halves that inputs are made of, beside random ones. None is infinite, since a NaN's bits are not defined.
const EDGES: [u32; 8] = [0, 0x8000, 0x8080, 0x3b7f, 0x0001, 0x8400, 0x3c00, 0x1001];

fn assert_agree(names: &[&str]) {
    let executor = executor(Engine::Compile, 1);
    let mut random = Random(17);
    let mut half = |has_edges: bool| if has_edges { random.pick(&EDGES) } else { random.next() & 0xbfff };
    let inputs = [false, true].map(|has_edges| {
        (0..7 * 1024).map(|_| half(has_edges) << 16 | half(has_edges)).collect::<Vec<u32>>()
    });
    for target in TARGETS {
        let object = compile(include_str!("fast_paths.hip"), target, "-O3");
        for name in names {
            let run =
                |kernel: &Kernel<'_>| inputs.each_ref().map(|words| kernel.map([3, 64], words, 21).unwrap());
            let expected = run(&Kernel::reference(&executor, &object, name));
            assert_ne!(expected, inputs);
            Kernel::in_forms(&executor, &object, name, &[Form::Compiled, Form::Bespoke], |kernel, form| {
                let words = run(kernel).concat().into_iter().zip(expected.concat());
                let wrong = words.enumerate().find(|(_, (actual, expected))| actual != expected);
                assert_eq!(wrong, None, "{name} for {target}, {form:?}");
            });
        }
    }
}

#[test]
fn copies_keep_each_record_whole() {
    assert_agree(&["copy_pairs", "copy_quads", "copy_past_lds"]);
}

#[test]
fn fused_code_reads_what_was_last_stored() {
    assert_agree(&["scaled_bytes", "overwritten"]);
}

#[test]
fn shuffles_pick_the_right_bytes() {
    assert_agree(&["fields", "byte_tables"]);
}

#[test]
fn sums_of_halves_round_and_flush_as_the_instructions_do() {
    assert_agree(&["halves"]);
}

#[test]
fn a_spill_slot_is_not_shared_while_a_loop_needs_it() {
    assert_agree(&["kept_in_a_loop"]);
}
