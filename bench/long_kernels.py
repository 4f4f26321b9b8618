"""Writes gfx90a kernels of any length in assembly, so that only Coxa's time grows with it.

Each is named `k`, takes 256 threads and a buffer of 4 KiB, and mixes a word for each thread.
"""

import subprocess
from collections.abc import Callable
from pathlib import Path

LIVE_REGISTERS = range(8, 108)


def mix(index: int) -> str:
    return f"v_alignbit_b32 v3, v2, v2, {index % 29 + 1}\nv_add_u32 v2, {1000 + 31 * index}, v3\n"


def branch(index: int) -> str:
    return f"""v_cmp_lt_i32 vcc, 0, v2\ns_and_saveexec_b64 s[4:5], vcc\ns_cbranch_execz skip{index}
        {mix(index)}global_store_dword v1, v2, s[2:3] offset:1024
        skip{index}: s_or_b64 exec, exec, s[4:5]\nv_xor_b32 v2, v0, v2\n"""


def loop(index: int) -> str:
    return f"s_mov_b32 s6, 2\nloop{index}: {mix(index)}s_sub_u32 s6, s6, 1\ns_cbranch_scc0 loop{index}\n"


def exchange(index: int, partner: int, wait: str) -> str:
    return (
        f"v_xor_b32 v4, {4 * partner}, v1\nds_write_b32 v1, v2\n{wait}ds_read_b32 v2, v4\n{wait}{mix(index)}"
    )


def early_exit(index: int) -> str:
    return f"{mix(index)}v_cmp_eq_u32 vcc, 7, v2\ns_cbranch_vccz stay{index}\ns_endpgm\nstay{index}:\n"


def call(index: int) -> str:
    return f"""s_getpc_b64 s[8:9]\ns_add_u32 s8, s8, callee@rel32@lo+4\ns_addc_u32 s9, s9, callee@rel32@hi+12
        s_swappc_b64 s[30:31], s[8:9]\n{mix(index)}"""


def with_live_registers(index: int) -> str:
    register = LIVE_REGISTERS[index % len(LIVE_REGISTERS)]
    return f"{branch(index)}v_add_u32 v{register}, v2, v{register}\nv_xor_b32 v2, v{register}, v2\n"


KINDS: dict[str, Callable[[int], str]] = {
    "straight": mix,
    "branches": branch,
    "loops": loop,
    "barriers": lambda index: exchange(index, 127, "s_barrier\n"),
    "lds": lambda index: exchange(index, 63, ""),
    "exits": early_exit,
    "calls": call,
    "registers": with_live_registers,
}


def kernel(name: str, body: str) -> str:
    cleared = "".join(f"v_mov_b32 v{register}, 0\n" for register in LIVE_REGISTERS if f"v{register}," in body)
    return f""".text\n.globl {name}\n.p2align 8\n.type {name},@function
        {name}: s_load_dwordx2 s[2:3], s[0:1], 0\nv_lshlrev_b32 v1, 2, v0\nglobal_load_dword v2, v1, s[2:3]
        {cleared}{body}global_store_dword v1, v2, s[2:3]\ns_endpgm\n.size {name}, .-{name}
        .rodata\n.p2align 6\n.amdhsa_kernel {name}\n.amdhsa_user_sgpr_kernarg_segment_ptr 1
        .amdhsa_group_segment_fixed_size 1024\n.amdhsa_next_free_vgpr 108\n.amdhsa_next_free_sgpr 32
        .amdhsa_accum_offset 108\n.end_amdhsa_kernel\n"""


def metadata(name: str) -> str:
    return f"""  - {{.name: {name}, .symbol: {name}.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 1024, .private_segment_fixed_size: 0, .wavefront_size: 64, .sgpr_count: 32,
     .vgpr_count: 108, .max_flat_workgroup_size: 256,
     .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}}]}}\n"""


def assemble(clang: str, path: Path, bodies: list[str]) -> None:
    """The first body is that of `k`."""
    names = ["k", *(f"other{index}" for index in range(1, len(bodies)))]
    callee = f".text\ncallee: {''.join(map(mix, range(10)))}s_setpc_b64 s[30:31]\n"
    notes = f"---\namdhsa.version: [1, 2]\namdhsa.kernels:\n{''.join(map(metadata, names))}...\n"
    text = f"{''.join(map(kernel, names, bodies))}{callee}.amdgpu_metadata\n{notes}.end_amdgpu_metadata\n"
    command = [clang, "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-x", "assembler", "-", "-o", str(path)]
    subprocess.run(command, input=text, text=True, check=True)


def write(clang: str, path: Path, kind: str, length: int) -> None:
    """The kind `kernels` is that many short ones."""
    if kind == "kernels":
        assemble(clang, path, [mix(0)] * length)
    else:
        assemble(clang, path, ["".join(map(KINDS[kind], range(length)))])


def write_long_loop(clang: str, path: Path, rounds: int) -> None:
    step = f"{mix(0)}v_mul_lo_u32 v2, v2, v3\ns_sub_u32 s6, s6, 1\n"
    assemble(clang, path, [f"s_mov_b32 s6, {rounds}\nagain: {step}s_cbranch_scc0 again\n"])
