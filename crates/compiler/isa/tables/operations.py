"""Maps each family's mnemonics to operations: names that stand for one meaning on every target.

An operation is the gfx1100 mnemonic where gfx1100 has the instruction, else a name in that style.
"""

import re

GCN = ("gfx7", "gfx8", "gfx9", "cdna2", "cdna3")
BEFORE_GFX11 = (*GCN, "gfx10")
MEMORY = "(?:s|s_buffer|s_scratch|flat|global|scratch|buffer)"

# Each rule is the families that it holds for, a pattern and its replacement. All apply, in order.
RULES: list[tuple[tuple[str, ...], str, str]] = []


def _rules(families: tuple[str, ...], *pairs: tuple[str, str]) -> None:
    RULES.extend((families, pattern, replacement) for pattern, replacement in pairs)


_rules(("gfx7",), (r"^v_(add|sub|subrev)_i32$", r"v_\1_u32"))
_rules(
    ("gfx7", "gfx8"),
    (r"^v_(add|sub|subrev)_u32$", r"v_\1_co_u32"),
    (r"^v_(addc|subb|subbrev)_u32$", r"v_\1_co_u32"),
    # These clear the high half of the destination, which later families call the legacy behaviour.
    (r"^v_(mad|fma|div_fixup)_([fiu]16)$", r"v_\1_legacy_\2"),
)
_rules(
    GCN,
    (r"^v_addc_co_u32$", "v_add_co_ci_u32"),
    (r"^v_subb(rev)?_co_u32$", r"v_sub\1_co_ci_u32"),
    (r"^v_(add|sub|subrev)_([iu](?:16|32))$", r"v_\1_nc_\2"),
)
_rules(
    BEFORE_GFX11,
    (r"^(s_.*)(and|or)n1", r"\1\2_not0"),
    (r"^(s_.*)(and|or)n2", r"\1\2_not1"),
    (r"^s_ff1_", "s_ctz_"),
    (r"^s_flbit_i32_b", "s_clz_i32_u"),
    (r"^s_flbit_", "s_cls_"),
    (r"^s_inst_prefetch$", "s_set_inst_prefetch_distance"),
    (r"^v_ffbh_u32$", "v_clz_i32_u32"),
    (r"^v_ffbl_b32$", "v_ctz_i32_b32"),
    (r"^v_ffbh_i32$", "v_cls_i32"),
    (r"^v_cvt_rpi_", "v_cvt_nearest_"),
    (r"^v_cvt_flr_", "v_cvt_floor_"),
    (r"^v_cvt_pkrtz_", "v_cvt_pk_rtz_"),
    (r"^v_cvt_pknorm_", "v_cvt_pk_norm_"),
    (r"^v_(mul|fma|fmac|mad|mac)_legacy_f32$", r"v_\1_dx9_zero_f32"),
    (r"^v_dot(\d)c_", r"v_dot\1acc_"),
    (r"^(v_cmpx?)_tru_", r"\1_t_"),
    (r"^ds_(read|write|wrxchg)2st64", r"ds_\1_2addr_stride64"),
    (r"^ds_(read|write|wrxchg)2", r"ds_\1_2addr"),
    (r"^ds_read", "ds_load"),
    (r"^ds_write", "ds_store"),
    (r"^ds_wrxchg", "ds_storexchg"),
    (rf"^({MEMORY}_(?:load|store)(?:_lds)?)_dwordx(\d+)", r"\1_b<\2>"),
    (rf"^({MEMORY}_(?:load|store)(?:_lds)?)_dword_addtid", r"\1_addtid_b32"),
    (rf"^({MEMORY}_(?:load|store)(?:_lds)?)_dword", r"\1_b32"),
    (r"_load_short_d16(_hi)?$", r"_load_d16\1_b16"),
    (r"_ubyte(?!\d)", "_u8"),
    (r"_sbyte", "_i8"),
    (r"_ushort", "_u16"),
    (r"_sshort", "_i16"),
    (r"_store_byte", "_store_b8"),
    (r"_store_short", "_store_b16"),
    (rf"^({MEMORY}_(?:load|store))_(\w\d+)_(d16(?:_hi)?)$", r"\1_\3_\2"),
    (r"_format_(d16(?:_hi)?)_", r"_\1_format_"),
    (r"_atomic_(swap|cmpswap|and|or|xor)(_x2)?$", r"_atomic_\1_b32\2"),
    (r"_atomic_(add|sub|inc|dec|csub)(_x2)?$", r"_atomic_\1_u32\2"),
    (r"_atomic_s(min|max)(_x2)?$", r"_atomic_\1_i32\2"),
    (r"_atomic_([uf])(min|max|cmpswap)(_x2)?$", r"_atomic_\2_\g<1>32\3"),
    (r"32_x2$", "64"),
)
_rules(
    ("gfx12", "cdna5"),
    (r"^s_add_co_ci_u32$", "s_addc_u32"),
    (r"^s_sub_co_ci_u32$", "s_subb_u32"),
    (r"^s_(add|sub|addk)_co_", r"s_\1_"),
    (r"^v_mad_co_", "v_mad_"),
    (r"_num_", "_"),
    (r"_atomic_sub_clamp_u32$", "_atomic_csub_u32"),
    (r"^s_wait_alu$", "s_waitcnt_depctr"),
)
_rules(("gfx11", "gfx12", "cdna5"), (r"^v_dual_", "v_"))
_rules(
    ("cdna5",),
    (r"^s_(get|set|swap)_pc_i64$", r"s_\1pc_b64"),
    (r"^s_(call|rfe)_i64$", r"s_\1_b64"),
    (r"^v_bitop2_", "v_bitop3_"),
    (r"^global_load_tr8_b64$", "global_load_tr_b64"),
    (r"^global_load_tr16_b128$", "global_load_tr_b128"),
)


def _matrix_name(match: re.Match[str]) -> str:
    """CDNA3's spelling, which states the number of blocks."""
    shape, rows, depth, element, is_1k = match.groups()
    per_lane = 4 if is_1k else {"f32": 1, "f64": 1, "bf16": 2}.get(element, 4)
    blocks = 64 * per_lane // (int(rows) * int(depth))
    return f"{shape}_{element}" if blocks == 1 else f"{shape}_{blocks}b_{element}"


def operation_of(mnemonic: str, family: str) -> str:
    """The operation that the mnemonic stands for in this family."""
    for families, pattern, replacement in RULES:
        if family in families:
            mnemonic = re.sub(pattern, replacement, mnemonic)
    if family in ("gfx9", "cdna2"):
        mnemonic = re.sub(r"(v_mfma_\w+_(\d+)x\d+x(\d+))([a-z]+\d+)(_1k)?$", _matrix_name, mnemonic)
    return re.sub(r"<(\d+)>", lambda dwords: str(32 * int(dwords[1])), mnemonic)


# The image instructions that HIP's device library has. The others are decoded only by name.
IMAGE_ACCESS = re.compile(r"image_((load|store)(_mip)?|sample(_d|_l|_lz)?|gather4_lz)$")

# Flags tell the decoder and the printer what a row's operands do not show. These operations have each.
FLAGS = {
    "atomic": r"^(?!ds_).*_atomic_",
    "store": rf"^(?:{MEMORY}|tbuffer|image|tensor)_(store|save|stop)",
    "async": r"_async_(to|from)_lds_",
    "lds_transfer": r"_(load|store)_lds_",
    "two_offsets": r"^ds_.*_2addr",
    "typed": r"^tbuffer_",
    "sparse": r"^v_(smfmac|swmmac)_",
}


def flags_of(operation: str) -> list[str]:
    """The flags that follow from what the operation is."""
    return [flag for flag, pattern in FLAGS.items() if re.search(pattern, operation)]
