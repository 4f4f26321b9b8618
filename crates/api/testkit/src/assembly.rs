//! Kernels written in assembly.

use std::fmt::Write;

use crate::assemble;

/// A code object with one kernel, `main`, whose arguments are a pointer and a 32-bit number.
///
/// It starts with the address of its arguments in `s[0:1]`, and has 4 KiB of LDS and 256 bytes of scratch.
/// `directives` replace or add to the `.amdhsa_` directives of its descriptor, as in `("user_sgpr_dispatch_ptr", 1)`.
pub fn assembly_kernel(target: &str, code: &str, directives: &[(&str, u32)]) -> Vec<u8> {
    let mut all = std::collections::BTreeMap::from([
        ("next_free_vgpr", 32),
        ("next_free_sgpr", 64),
        ("user_sgpr_kernarg_segment_ptr", 1),
        ("group_segment_fixed_size", 4096),
        ("private_segment_fixed_size", 256),
        ("float_denorm_mode_32", 3),
    ]);
    if ["gfx90a", "gfx942", "gfx950"].contains(&target) {
        all.insert("accum_offset", 32);
    }
    all.extend(directives.iter().copied());
    let is_wave64 = all.get("wavefront_size32") == Some(&0);
    let mut source = format!(
        ".globl main\n.p2align 8\n.type main,@function\nmain:\n{code}\n.rodata\n.p2align 6\n.amdhsa_kernel main\n"
    );
    for (name, value) in all {
        writeln!(source, ".amdhsa_{name} {value}").expect("writing to a string cannot fail");
    }
    source += ".end_amdhsa_kernel
        .amdgpu_metadata
        { amdhsa.version: [1, 2], amdhsa.kernels: [{ .name: main, .symbol: main.kd, .kernarg_segment_size: 16,
          .group_segment_fixed_size: 4096, .private_segment_fixed_size: 256, .kernarg_segment_align: 8,
          .wavefront_size: 64, .sgpr_count: 64, .vgpr_count: 32, .max_flat_workgroup_size: 256,
          .args: [{ .offset: 0, .size: 8, .value_kind: global_buffer },
                  { .offset: 8, .size: 4, .value_kind: by_value }] }] }
        .end_amdgpu_metadata";
    assemble(target, &source, if is_wave64 { &["-mwavefrontsize64"] } else { &[] })
}
