//! A minimum or maximum as compilers write it must not pay for signalling NaNs.

use coxa_ir::{Compare, Op};
use coxa_object::CodeObject;
use coxa_testkit::assembly_kernel;

/// How many tests for a NaN the result depends on. The sources are in `v4` to `v7`, and the result in `v[4:5]`.
fn tests_for_nan(target: &str, body: &str) -> usize {
    let code = format!(
        "s_load_dwordx2 s[8:9], s[0:1], 0
        v_lshlrev_b32 v0, 4, v0
        global_load_dwordx4 v[4:7], v0, s[8:9]
        {body}
        global_store_dwordx2 v0, v[4:5], s[8:9]
        s_endpgm"
    );
    let object = CodeObject::parse(assembly_kernel(target, &code, &[])).unwrap();
    let mut function = coxa_lift::lift(&object, 0).unwrap();
    coxa_ir::passes::optimize(&mut function, &mut |_, _| ());
    function
        .values()
        .filter(|&value| {
            matches!(function[value].op, Op::Compare(Compare::FloatOrdered | Compare::LessSigned))
        })
        .count()
}

#[test]
fn sources_that_were_made_quiet_are_not_tested() {
    for (operation, first, second) in [
        ("v_max_f32", "v4", "v6"),
        ("v_max_f16", "v4", "v6"),
        ("v_pk_max_f16", "v4", "v6"),
        ("v_max_f64", "v[4:5]", "v[6:7]"),
    ] {
        let bare = format!("{operation} {first}, {first}, {second}");
        let quieted = format!(
            "{operation} {first}, {first}, {first}\n{operation} {second}, {second}, {second}\n{bare}"
        );
        for target in ["gfx90a", "gfx1100"] {
            assert!(tests_for_nan(target, &bare) >= 2, "{target}: {bare}");
            assert_eq!(tests_for_nan(target, &quieted), 0, "{target}: {quieted}");
        }
    }
}

#[test]
fn constants_and_results_of_arithmetic_are_not_tested() {
    assert_eq!(
        tests_for_nan("gfx90a", "v_add_f32 v4, v4, v6\nv_max_f32 v4, 0, v4\nv_min_f32 v4, 1.0, v4"),
        0
    );
}
