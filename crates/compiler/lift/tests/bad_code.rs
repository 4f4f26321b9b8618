//! Code that cannot be translated is named, and no bytes make the lifter panic or build invalid IR.

use coxa_isa::{Decoder, Operation, Target};
use coxa_lift::{LiftError, Survey, can_lift, lift};
use coxa_object::CodeObject;
use coxa_testkit::assembly_kernel;

fn problems(target: &str, code: &str) -> Vec<String> {
    let object = CodeObject::parse(assembly_kernel(target, code, &[])).unwrap();
    assert_eq!(Survey::of(&object, 0).err(), lift(&object, 0).err());
    match lift(&object, 0) {
        Ok(function) => coxa_ir::verify(&function).map(|()| Vec::new()).unwrap(),
        Err(LiftError::Untranslatable { problems }) => problems.iter().map(ToString::to_string).collect(),
        Err(other) => panic!("{other}"),
    }
}

const CALL: &str = "s_getpc_b64 s[4:5]
    s_add_u32 s4, s4, callee@rel32@lo+4
    s_addc_u32 s5, s5, callee@rel32@hi+12
    s_swappc_b64 s[30:31], s[4:5]";

#[test]
fn every_problem_is_named_with_its_offset() {
    let code = "s_nop 0
        image_load_pck v0, v0, s[8:15] dmask:1
        ds_add_u32 v0, v1 gds
        s_cbranch_scc0 1
        .long 0xffffffff
        s_branch 0x7000";
    let found = problems("gfx906", code);
    assert_eq!(found.len(), 4, "{found:#?}");
    assert!(found[0].starts_with("at main+0x4, `image_load") && found[0].contains("graphics instruction"));
    assert_eq!(found[1], "at main+0xc, `ds_add_u32 v0, v1 gds` is not supported");
    assert_eq!(found[2], "at main+0x18, the word 0xffffffff is not an instruction of gfx906");
    assert!(found[3].starts_with("at main+0x1c, `s_branch 28672` jumps outside the code"), "{}", found[3]);
}

#[test]
fn code_must_end_by_itself() {
    assert_eq!(problems("gfx906", "s_nop 0"), ["at main+0x4, execution runs past the end of the code"]);
    assert_eq!(problems("gfx1100", "s_code_end"), ["at main+0x0, execution runs into `s_code_end`"]);
}

#[test]
fn a_problem_in_a_callee_names_the_callee() {
    let code = format!("{CALL}\ns_endpgm\n.type callee,@function\ncallee: s_nop 0\n.long 0xffffffff");
    assert_eq!(
        problems("gfx906", &code),
        ["at callee+0x4, the word 0xffffffff is not an instruction of gfx906"]
    );
}

#[test]
fn what_cannot_be_reached_is_no_problem() {
    let after_the_end = "s_endpgm\n.long 0xffffffff";
    let after_a_call_that_never_returns = format!("{CALL}\n.long 0xffffffff\ncallee: s_trap 2");
    let in_a_possible_target =
        "s_swappc_b64 s[30:31], s[0:1]\ns_endpgm\n.type other,@function\nother: .long 0xffffffff";
    for code in [after_the_end, &after_a_call_that_never_returns, in_a_possible_target] {
        assert_eq!(problems("gfx906", code), [""; 0], "{code}");
    }
}

#[test]
fn calls_that_double_at_each_depth_stay_small() {
    let level = |depth| {
        format!(
            "f{depth}: s_call_b64 s[{0}:{1}], f{2}\ns_call_b64 s[{0}:{1}], f{2}\ns_setpc_b64 s[{3}:{4}]\n",
            2 * depth + 2,
            2 * depth + 3,
            depth + 1,
            2 * depth,
            2 * depth + 1
        )
    };
    let code = format!(
        "s_call_b64 s[0:1], f0\ns_endpgm\n{}f40: s_setpc_b64 s[80:81]",
        String::from_iter((0..40).map(level))
    );
    let function = lift(&CodeObject::parse(assembly_kernel("gfx906", &code, &[])).unwrap(), 0).unwrap();
    assert!(function.blocks.len() < 50_000, "{} blocks", function.blocks.len());
}

#[test]
fn a_pointer_may_lead_only_to_the_functions_whose_addresses_escape() {
    let address = |name: &str| {
        format!(
            "s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, {name}@rel32@lo+4\ns_addc_u32 s5, s5, {name}@rel32@hi+12\n"
        )
    };
    let function = |name: &str, body: &str| {
        format!(".type {name},@function\n{name}: {body}\ns_trap 2\n.size {name}, .-{name}\n")
    };
    let never_called = [
        address("called")
            + "s_cbranch_scc0 skip\ns_swappc_b64 s[30:31], s[4:5]\ns_trap 2\nskip: s_mov_b64 s[4:5], 0\n",
        address("copied") + "v_mov_b32 v0, s4\n",
        address("spilled")
            + "v_writelane_b32 v9, s4, 3\ns_mov_b64 s[4:5], 0\nv_readlane_b32 s6, v9, 3\nv_mov_b32 v0, s6\n",
        "s_mov_b64 s[4:5], 0\ns_cbranch_scc0 join\n".to_owned()
            + &address("chosen")
            + "join: v_mov_b32 v0, s4\n",
        address("kept") + "s_swappc_b64 s[30:31], s[4:5]\ns_branch later\nlater: v_mov_b32 v0, s4\n",
        address("default") + "s_cmov_b64 s[4:5], 0\nv_mov_b32 v0, s4\n",
        address("argument") + "s_swappc_b64 s[30:31], s[8:9]\n",
    ];
    let mut code = "s_swappc_b64 s[30:31], s[0:1]\ns_endpgm\n".to_owned();
    code.extend((0..).zip(never_called).map(|(index, body)| function(&format!("user{index}"), &body)));
    let names = ["called", "copied", "spilled", "chosen", "kept", "default", "argument", "stored"];
    code.extend(names.map(|name| function(name, "")));
    code += &function("padding", ".fill 9000, 4, 0xbf800000");
    code += ".data\n.quad stored\n.text";
    let lifted = lift(&CodeObject::parse(assembly_kernel("gfx906", &code, &[])).unwrap(), 0).unwrap();
    let is_lifted =
        |name: &&str| lifted.traps.iter().any(|trap| trap.message.ends_with(&format!("at {name}+0x0")));
    assert_eq!(Vec::from_iter(names.into_iter().filter(is_lifted)), names[1..]);
}

#[test]
fn a_survey_stops_at_a_call_that_ends_its_function() {
    let neighbour = ".fill 1000, 4, 0xbf800000\ns_endpgm";
    let callee = ".type callee,@function\ncallee: s_call_b64 s[30:31], stop\n.size callee, .-callee";
    let code = format!("{CALL}\n.size main, .-main\n{neighbour}\n{callee}\n{neighbour}\nstop: s_trap 2");
    let object = CodeObject::parse(assembly_kernel("gfx906", &code, &[])).unwrap();
    assert_eq!(Survey::of(&object, 0).unwrap().instructions, 6);
}

#[test]
fn a_kernel_over_the_limit_is_refused() {
    let object =
        CodeObject::parse(assembly_kernel("gfx906", ".fill 0x100001, 4, 0xbf800000\ns_endpgm", &[])).unwrap();
    assert_eq!(lift(&object, 0).unwrap_err(), LiftError::TooLargeToJoin);
    assert_eq!(Survey::of(&object, 0).unwrap().joined_values, None);
    assert_eq!(lift(&object, 1).unwrap_err(), LiftError::NoSuchKernel(1));

    let object = CodeObject::parse(assembly_kernel("gfx906", ".fill 0x200001, 4, 0xbf800000", &[])).unwrap();
    assert_eq!(Survey::of(&object, 0).unwrap_err(), LiftError::TooLarge);
    assert_eq!(lift(&object, 0).unwrap_err(), LiftError::TooLarge);

    let products = ".rept 50000\nv_mfma_f32_32x32x8f16 v[0:15], v[16:17], v[18:19], v[0:15]\n.endr\ns_endpgm";
    let object = CodeObject::parse(assembly_kernel("gfx90a", products, &[])).unwrap();
    assert_eq!(lift(&object, 0).unwrap_err(), LiftError::TooLargeToJoin);
}

/// Each kernel is a few real instructions with some bits flipped, so that most decode but few make sense.
#[test]
fn damaged_instructions_give_valid_ir_or_an_error() {
    const MARK: [u8; 4] = *b"mark";
    let mut state = 0x2545_f491_4f6c_dd1du64;
    let mut random = move |below: usize| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 8) as usize % below
    };
    for name in ["gfx803", "gfx906", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"] {
        let target = Target::from_name(name).unwrap();
        let decoder = Decoder::new(target, target.native_wave_size());
        // Matrix products are slow to lift.
        let known = Vec::from_iter(decoder.known_instructions().filter(|known| {
            known.operation.matrix_shape().is_none() && known.operation != Operation::v_mfma_ld_scale_b32
        }));
        let template = assembly_kernel(name, ".ascii \"mark\"\n.rept 64\ns_endpgm\n.endr", &[]);
        let start = template.windows(4).position(|window| window == MARK).unwrap();
        let mut lifted = 0;
        for _ in 0..1500 {
            let mut code = Vec::new();
            while code.len() < 32 {
                let mut bytes =
                    known[random(known.len())].examples.iter().max_by_key(|_| random(8)).copied().unwrap();
                (0..random(12)).for_each(|_| bytes[random(8)] ^= 1 << random(8));
                if let Ok(instruction) = decoder.decode(&bytes)
                    && can_lift(&instruction, target, target.native_wave_size())
                {
                    code.extend(&bytes[..instruction.size.into()]);
                }
            }
            let mut file = template.clone();
            file[start..][..code.len()].copy_from_slice(&code);
            if let Ok(function) = lift(&CodeObject::parse(file).unwrap(), 0) {
                coxa_ir::verify(&function).unwrap_or_else(|fault| panic!("{name}, {code:02x?}: {fault}"));
                lifted += 1;
            }
        }
        assert!(lifted > 1000, "only {lifted} kernels lifted for {name}");
    }
}
