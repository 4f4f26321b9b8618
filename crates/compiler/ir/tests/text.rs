//! The IR's text: what it keeps, and what it says of a mistake.

use coxa_ir::{Function, Input, KnownBits, Op, TrapKind};

/// Something of every kind that the printer writes.
const EVERYTHING: &str = r#"kernel "a \"name\"; \u{7f}\n", 4 lanes
entry = 0x1000
wave_lanes = 32
max_workgroup_size = 256
dynamic_stack = true
block_size_offsets = [12, none, 16]
stage = strips
exchange_bytes = 128
pattern.0 = [0, 4, 8, -12]
assume strip_start max 252, bits 0xfc
assume workgroup_id.1 max 99
b0:
    v0: words.4 = load.global.invariant true, kernarg
    v1: i64 = part.2 v0  @0x1008
    v2: i64 = add v1, pattern.0
    v3: i64 = address.4 v2, true, pattern.0, v1
    v4: bool = less_unsigned 7:i64, kernarg
    store.global.volatile undefined, v3, 1:i64, strip_start, undefined
    v6: i32 = atomic.lds.compare_swap v4, 0, workgroup_id.1, 0xffffffff
    fence.device
    branch v4, b2, b1
b1:  @0x1020
    v8: i16 = phi b2: 3, b0: undefined
    v9: i32 = probe.300 true, 5, v6
    branch v4, b3, b4
b2:
    branch undefined, b1, b3
b3: from b2, b1
    trap "asked"
b4:
    trap.illegal "cannot"
"#;

#[test]
fn printing_gives_back_what_was_parsed() {
    let function: Function = EVERYTHING.parse().unwrap();
    assert_eq!(function.to_string(), EVERYTHING);
    assert_eq!(function.signature.name, "a \"name\"; \x7f\n");
    assert_eq!(function.signature.block_size_offsets, [Some(12), None, Some(16)]);
    assert_eq!(function.traps[1].kind, TrapKind::Illegal);
    let start = function.insts.iter().find(|inst| inst.op == Op::Input(Input::StripStart)).unwrap();
    assert_eq!(start.known_bits, KnownBits::up_to(252, 2));
}

#[test]
fn a_written_function_may_have_names_and_leave_out_the_usual() {
    let written = "
        start:  ; a comment
            jump loop
        loop:
            %sum = phi start: 1.5, loop: %next
            %count = phi loop: %count, start: -1:i64
            %next = float_add %sum, -2.0
            %more = not_equal %count, 0
            branch %more, loop, done
        done:
            return";
    let printed = "b0:
    jump b1
b1:
    v0: i32 = phi b0: 0x3fc00000, b1: v2
    v1: i64 = phi b0: 0xffffffffffffffff, b1: v1
    v2: i32 = float_add v0, 0xc0000000
    v3: bool = not_equal v1, 0
    branch v3, b1, b2
b2:
    return
";
    assert_eq!(written.parse::<Function>().unwrap().to_string(), printed);
}

#[test]
fn an_error_names_its_line_and_cause() {
    for (text, error) in [
        ("", "line 1: expected `jump`, `branch`, `return` or `trap`"),
        ("kernel k, 48 lanes", "line 1: 48 lanes is not a power of two up to 64"),
        ("kernel k, 8 lanes\nreturn", "line 2: `wave_lanes` must be 32 or 64, and at least 8"),
        ("stage = final", "line 1: there is no stage `final`"),
        ("colour = 1", "line 1: there is no setting `colour`"),
        ("pattern.0 = [1, 2]", "line 1: expected pattern.0, with 64 lanes"),
        ("\n%a = frob 1", "line 2: there is no operation `frob`"),
        ("%a: i7 = add 1, 1", "line 1: there is no type `i7`"),
        ("%a = add 1 1", "line 1: expected the end of the line, found `1`"),
        ("%a = add 1, %b\nreturn", "line 1: there is no value `%b`"),
        ("%a = add 1, work_item_id.3\nreturn", "line 1: `work_item_id.3` is not an operand"),
        ("%a = not pattern.0\nreturn", "line 1: there is no `pattern.0` of type i32"),
        ("%a = not 1\n%a = not 1", "line 2: `%a` is defined twice"),
        ("%a: i8 = add 256, 1\nreturn", "line 1: `256` is not a number of type i8"),
        ("return\ndead:\n%a = add 1\nreturn", "line 3: `add` cannot make i32 from (i32)"),
        ("jump away", "line 1: there is no block `away`"),
        ("top:\njump top", "line 2: nothing may lead to the first block"),
        ("return\nreturn", "line 2: the block has ended, so a label must come next"),
        ("a:\njump b\nb:\n%a = phi b: 1\nreturn", "line 4: each predecessor of the block must be named once"),
        ("trap \"open", "line 1: the string has no closing quote"),
        (
            "%a = not %b\n%b = not 1\nreturn",
            "line 1: `v0: i32 = not v1` (i32) in b0, from 0x0, uses a value that is not defined there",
        ),
        (
            "%m = not launched\nbranch %m, a, b\na:\nreturn\nb:\nreturn",
            "line 2: b0 branches on v0, which is not a uniform boolean defined there",
        ),
    ] {
        assert_eq!(text.parse::<Function>().unwrap_err().to_string(), error);
    }
}

#[test]
fn damaged_text_is_refused_or_survives_another_round() {
    let words: Vec<&str> = EVERYTHING.split_inclusive([' ', '\n', ',', ':', '.']).collect();
    let strange = ["", "é", "\"", "-", "0", "255", "99999999999999999999", "v2", "b0", "phi ", "read_lane\n"];
    let swapped = (0..3 * words.len()).map(|index| {
        let at = index / 3;
        let word = strange[index % strange.len()];
        let end = words[at].chars().last().unwrap();
        format!("{}{word}{end}{}", words[..at].concat(), words[at + 1..].concat())
    });
    let cut = (0..words.len()).map(|count| words[..count].concat());
    for text in swapped.chain(cut) {
        match text.parse::<Function>() {
            Ok(function) => {
                let printed = function.to_string();
                assert_eq!(printed.parse::<Function>().unwrap().to_string(), printed);
            }
            Err(error) => assert!((1..=text.lines().count() + 1).contains(&error.line), "{error}:\n{text}"),
        }
    }
}
