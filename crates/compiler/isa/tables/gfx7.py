"""Derives gfx7's table from gfx8's. LLVM has no disassembler for gfx7, so its assembler gives the opcodes."""

import re
import subprocess
from dataclasses import replace

from encodings_file import Encoding, encodings_of
from probe import Prober, Row

# What gfx8 dropped and LLVM emits, each with a gfx8 instruction that has operands like its own.
LIKE = {
    "v_lshl_b32": "v_lshlrev_b32",
    "v_lshr_b32": "v_lshlrev_b32",
    "v_ashr_i32": "v_lshlrev_b32",
    "v_lshl_b64": "v_trig_preop_f64",
    "v_lshr_b64": "v_trig_preop_f64",
    "v_ashr_i64": "v_trig_preop_f64",
    "v_min_legacy_f32": "v_min_f32",
    "v_max_legacy_f32": "v_min_f32",
    "v_mac_legacy_f32": "v_mac_f32",
} | {
    f"{kind}_atomic_f{name}{pair}": f"{kind}_atomic_{like}{pair}"
    for kind in ("flat", "buffer")
    for name, like in (("min", "smin"), ("max", "smax"), ("cmpswap", "cmpswap"))
    for pair in ("", "_x2")
}
# Where the VOP3 forms of each short encoding start.
LONG_OPCODES = {"vopc": 0, "vop2": 0x100, "vop1": 0x180}


def _assemble(text: str) -> int | None:
    """The instruction's bits, or None if gfx7 lacks it."""
    command = ["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx700", "-show-encoding"]
    output = subprocess.run(command, input=text, capture_output=True, text=True, check=False).stdout
    found = re.search(r"encoding: \[(.*)\]", output)
    return int.from_bytes(bytes(int(byte, 16) for byte in found[1].split(",")), "little") if found else None


def _moved(row: Row, mnemonic: str, operands: str, encodings: dict[str, Encoding]) -> Row | None:
    """The row as gfx7 encodes it."""
    word = _assemble(f"{mnemonic} {operands}")
    if word is None:
        return None
    encoding = next(encoding for encoding in encodings.values() if encoding.matches(word))
    opcode = sum((word >> bit & 1) << index for index, bit in enumerate(encoding.fields["op"].bits))
    is_shift = re.match(r"v_(lshl|lshr|ashr)_", mnemonic)
    kinds = {"dst": "b32x2", "src0": "b64", "src1": "b32"} if is_shift and "64" in mnemonic else row.operands
    flags = [flag for flag in row.flags if not re.match("sdwa|dpp|e64", flag) and not is_shift]
    # Only a float result can be clamped, and the bit lies where a mask destination does.
    if "omod" not in flags or "mask" in kinds:
        flags = [flag for flag in flags if flag != "clamp"]
    if "lane_b32" in mnemonic and encoding.name == "vop2":
        kinds = kinds | {"src1": "s.b32"}
    elif encoding.name in LONG_OPCODES and (row.encoding == "vop3" or "e64" in " ".join(row.flags)):
        flags.insert(0, f"e64={LONG_OPCODES[encoding.name] + opcode:#x}")
    return replace(row, encoding=encoding.name, opcode=opcode, mnemonic=mnemonic, operands=kinds, flags=flags)


def derive(prober: Prober, rows: list[Row]) -> list[Row]:
    """Takes gfx803's prober and rows."""
    old, new = encodings_of("gfx8"), encodings_of("gfx7")
    derived = [row for row in rows if row.encoding == "image"]
    for row in rows:
        seed = prober.seed(old[row.encoding], row.opcode)
        if not seed or row.encoding == "image" or "graphics" in row.flags:
            continue
        operands = seed[1].text.partition(" ")[2]
        own = re.sub(r"^v_(add|sub|subrev)_u32$", r"v_\1_i32", row.mnemonic)
        for mnemonic in [own, *(name for name, like in LIKE.items() if like == row.mnemonic)]:
            derived += filter(None, [_moved(row, mnemonic, operands, new)])
    return sorted(derived, key=lambda row: (list(new).index(row.encoding), row.opcode))
