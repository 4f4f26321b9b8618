"""Finds an opcode's operands and modifiers by changing one field at a time and reading LLVM's text."""

import itertools
import os
import re
from dataclasses import dataclass, field

from encodings_file import Encoding
from llvm import Decoded, Disassembler
from operations import IMAGE_ACCESS

GRAPHICS = ("image", "sample", "export", "interp", "direct")
OPERANDS = ("dst", "mask", "src0", "src1", "src2", "address", "data0", "data1", "base", "soffset")
MODIFIERS = (
    "neg",
    "abs",
    "op_sel",
    "op_sel_hi",
    "clamp",
    "omod",
    "cbsz",
    "abid",
    "blgp",
    "acc",
    "bitop3",
    "reuse",
)
EXEC, VGPR, LITERAL, INVERSE_TWO_PI, SDWA, DPP = 126, 256, 255, 248, 0xF9, 0xFA
# A register number that is aligned for any width and appears nowhere else in the text.
MARKER = 48
MARKED = re.compile(rf"\b([vsa])(?:{MARKER}\b(\.l)?|\[{MARKER}:(\d+)\])")
IMMEDIATE_STYLES = {
    "hwreg(": "hwreg",
    "sendmsg(": "message",
    "vmcnt(": "counters",
    "depctr_": "dependencies",
    "instid0(": "delay",
    "gpr_idx(": "index_mode",
    "UC_VERSION": "version",
}


@dataclass
class Row:
    """What one opcode of one encoding is."""

    encoding: str
    opcode: int
    mnemonic: str
    suffixed: bool = False
    operands: dict[str, str] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)


def _seeds(encoding: Encoding, word: int, no_base: int) -> list[int]:
    """Words of which one should be valid, those that show the most operands first."""
    put = encoding.put
    if encoding.name in ("image", "sample"):
        shift = 8 if encoding.size == 8 else 22
        ray_bits = (0, 1 << 12 | 1 << 15, 1 << 7 | 1 << 15) if encoding.size == 8 else (0, 1 << 4)
        return [word | mask << shift | bits for mask in (1, 3, 15) for bits in ray_bits]
    if encoding.name == "tensor":
        return [word | 1 | 1 << 22 | 0x7C << 56 | 0x7C7C0400 << 64]
    if encoding.name == "interp":
        return [word, word | VGPR << 32 | VGPR << 41 | VGPR << 50]
    if encoding.name.startswith("vop"):
        choices = itertools.product((0, 3, 7), (0, EXEC), *[(VGPR, 0)] * 3)
        return [put(word, op_sel_hi=high, dst=dst, src0=a, src1=b, src2=c) for high, dst, a, b, c in choices]
    if encoding.name == "flat":
        choices = itertools.product((1, 0), (0, 1), (no_base, 0))
        seeds = [put(word, cache=cache, has_address=flag, base=base) for cache, flag, base in choices]
        is_scratch = word == put(word, op=opcode_of(encoding, word) % _segment(encoding) + _segment(encoding))
        return [put(seed, has_address=1) for seed in seeds] + seeds if is_scratch else seeds
    if encoding.name == "smem":
        return [put(word, has_offset=1), word]
    return [put(word, has_offset=1), word, put(word, gds=1), put(word, lds=1), put(word, cache=1)]


def _segment(encoding: Encoding) -> int:
    """The step in a flat opcode from one segment to the next."""
    return 256 if encoding.size == 12 else 128


def opcode_of(encoding: Encoding, word: int) -> int:
    """The value of the word's opcode field."""
    return sum((word >> bit & 1) << index for index, bit in enumerate(encoding.fields["op"].bits))


class Prober:
    """Probes the opcodes of one target."""

    def __init__(self, target: str, family: str) -> None:
        self.is_rdna = family in ("gfx10", "gfx11", "gfx12", "cdna5")
        self.native = Disassembler(target, 32 if self.is_rdna else 64)
        # For a target that has only wave32, that stands in.
        self.wave64 = self.native if family == "cdna5" else Disassembler(target, 64)
        self._no_base = 0x7D if family == "gfx10" else 0x7C if self.is_rdna else 0x7F

    def seed(self, encoding: Encoding, opcode: int) -> tuple[int, Decoded] | None:
        """A valid word with this opcode, if there is one."""
        for word in dict.fromkeys(_seeds(encoding, encoding.word(opcode), self._no_base)):
            if encoding.name == "vopd":
                # The other half is v_dual_mov_b32 v1, s0.
                word |= 8 << 22 | 1 << 56
            if encoding.name == "vopd3":
                word |= 8 << 18 | 3 << 64
            if encoding.name == "vopd3x":
                word |= 8 << 12 | 3 << 88
            decoded = self.native.decode(word)
            if decoded and decoded.size >= encoding.size:
                return word, decoded
        return None

    def _text(self, encoding: Encoding, word: int, disassembler: Disassembler | None = None) -> str:
        decoded = (disassembler or self.native).decode(word)
        text = decoded.text if decoded else ""
        first, _, second = text.partition(" :: ")
        return second if encoding.name in ("vopd", "vopd3") else first

    def row(self, encoding: Encoding, opcode: int, word: int, size: int) -> Row:
        """Describes the opcode, given a valid word that has it."""
        name = self._text(encoding, word).split()[0]
        mnemonic = re.sub("_e(32|64)$", "", name)
        row = Row(encoding.name, opcode, mnemonic, name != mnemonic)
        if IMAGE_ACCESS.match(mnemonic) or encoding.name == "tensor":
            return row
        if encoding.name in GRAPHICS or mnemonic.startswith("v_interp"):
            row.flags.append("graphics")
            return row
        roles = [*OPERANDS, "immediate"] + ["literal"] * (size > encoding.size)
        found = {role: self._operand(encoding, word, role) for role in roles if role in encoding.fields}
        placed = sorted((operand, role) for role, operand in found.items() if operand)
        row.operands = {role: kind for (_, kind), role in placed}
        if size == encoding.size + 8:
            row.operands["literal"] = "f64"
        if encoding.name == "vopd3" and "cndmask" in mnemonic:
            row.operands["src2"] = "mask"
        if encoding.name in ("vop3", "vop3p", "vopd3", "vopd3x"):
            row.flags += self._modifiers(encoding, word, "mask" in row.operands)
        if (
            encoding.name.startswith("vop")
            and not encoding.name.startswith("vopd")
            and "literal" not in roles
        ):
            row.flags += self._extensions(encoding, word)
        return row

    def _operand(self, encoding: Encoding, word: int, role: str) -> tuple[int, str] | None:
        """Where the field's operand stands in the text, and its type."""
        text = self._text(encoding, word)
        is_source = len(encoding.fields[role].bits) == 9
        for value in (VGPR + MARKER, MARKER) if is_source else (MARKER,):
            marked = encoding.put(word, **{role: value})
            changed = self._text(encoding, marked)
            if match := MARKED.search(changed):
                if role in ("immediate", "literal") or changed == text:
                    break
                return match.start(), self._register_type(encoding, marked, role, match)
        if encoding.name.startswith("vop") and role != "literal":
            return None
        if role == "soffset":
            return None
        samples = [self._text(encoding, encoding.put(word, **{role: value})) for value in (1, 0x41, 0x83, 4)]
        if not samples[0] or samples[0] == text:
            return None
        position = len(os.path.commonprefix([text, samples[0]]))
        if role == "literal":
            wide = self._text(encoding, encoding.put(word, literal=0x12345678))
            return position, "b32" if "0x12345678" in wide else "f16"
        for keyword, style in IMMEDIATE_STYLES.items():
            if keyword in "".join(samples):
                return position, style
        if "0x1" in samples[0]:
            return position, "hex"
        return position, "number" if "0x41" in samples[1] else "decimal"

    def _register_type(self, encoding: Encoding, word: int, role: str, match: re.Match[str]) -> str:
        def width(found: re.Match[str]) -> int:
            return int(found[3] or MARKER) - MARKER + 1

        in_wave64 = MARKED.search(self._text(encoding, word, self.wave64)) or match
        if role == "mask" or (match[1] == "s" and width(match) != width(in_wave64)):
            return "mask"
        element = self._element(encoding, word, role) if role.startswith("src") else "b32"
        registers = 2 if element.endswith("64") else 1
        counts = dict.fromkeys(width(found) // registers for found in (match, in_wave64))
        kind = element + ("" if list(counts) == [1] else "x" + "/".join(map(str, counts)))
        if encoding.name.startswith("vop") and (match[1] == "a" or (match[1] == "s" and role == "dst")):
            kind = f"{match[1]}.{kind}"
        return kind + (match[2] or "")

    def _element(self, encoding: Encoding, word: int, role: str) -> str:
        """Tells types apart by how LLVM prints constants for them."""
        if encoding.name.startswith("vop") and len(encoding.fields[role].bits) == 8:
            return "b32"
        inline = self._text(encoding, encoding.put(word, **{role: INVERSE_TWO_PI}))
        if "0x3118" in inline:
            return "i16"
        # LLVM crashes on a literal in VOP3 before gfx10, and on one that names a barrier.
        takes_literal = inline and (self.is_rdna or encoding.size == 4) and "barrier" not in inline

        def is_inline(value: int) -> bool:
            shift = 8 * encoding.size
            with_literal = encoding.put(word, **{role: LITERAL}) | value << shift
            return bool(takes_literal) and "lit(" in self._text(encoding, with_literal)

        if "0.15915494309" in inline:
            return "f64" if takes_literal and not is_inline(1) else "b64"
        if is_inline(0x38003800) and not is_inline(0x3800):
            return "splat_f16"
        element = "f16" if is_inline(0x3800) else "bf16" if is_inline(0x3F00) else "b32"
        return element if element == "b32" or is_inline(0xFFFF) else f"pk_{element}"

    def _modifiers(self, encoding: Encoding, word: int, has_mask: bool) -> list[str]:
        """The modifiers that change the text, each with a mask of its bits unless it has all of them."""
        text = self._text(encoding, word, self.wave64)
        masks: dict[str, int] = {}
        widths: dict[str, int] = {}
        for name in MODIFIERS:
            bits = encoding.fields[name].bits if name in encoding.fields else []
            for index, bit in enumerate(bits):
                changed = self._text(encoding, word | 1 << bit, self.wave64)
                if changed and changed != text and not (has_mask and 8 <= bit < 15):
                    if flag := _modifier_name(name, text, changed):
                        masks[flag] = masks.get(flag, 0) | 1 << index
                        widths[flag] = len(bits)
        return [flag if mask + 1 == 1 << widths[flag] else f"{flag}={mask:b}" for flag, mask in masks.items()]

    def _extensions(self, encoding: Encoding, word: int) -> list[str]:
        def exists(selector: int, extension: int, sign: str) -> bool:
            extended = encoding.put(word, src0=selector) | extension << 8 * encoding.size
            decoded = self.native.decode(extended)
            return decoded is not None and decoded.size == encoding.size + 4 and sign in decoded.text

        if encoding.size == 8 and not self.is_rdna:
            return []
        flags = []
        if encoding.size == 4 and any(exists(SDWA, bits, "") for bits in (0x060600, 0x06060000, 0)):
            flags.append("sdwa")
        if any(exists(DPP, 0xFF000000 | control << 8, "row_mask") for control in (0xE4, 0x151)):
            flags.append("dpp" if encoding.size == 4 else "vop3_dpp")
        return flags


def _modifier_name(name: str, before: str, after: str) -> str | None:
    """What the text calls the field, or None if the change comes from another field on the same bits."""
    spellings = {
        "neg": {"neg_lo:": "neg_lo", " -": "neg", " neg(": "neg", "scale_fmt:": "neg_lo"},
        "abs": {"neg_hi:": "neg_hi", "|": "abs", "scale_fmt:": "neg_hi"},
        "op_sel_hi": {"op_sel_hi:": "op_sel_hi", "matrix_b_scale:": "op_sel_hi"},
        "cbsz": {"cbsz:": "cbsz", "matrix_a_fmt:": "cbsz"},
        "reuse": {"_reuse": "reuse"},
        "op_sel": {
            "byte_sel:": "byte_sel",
            "index_key:": "index_key",
            "scale_sel:": "scale_sel",
            "matrix_a_scale:": "op_sel0",
            "fi:": "lane_flags",
            "bound_ctrl": "lane_flags",
        },
        "omod": {"mul:": "omod"},
        "blgp": {"blgp:": "blgp", "neg:": "blgp", "matrix_b_fmt:": "blgp"},
    }.get(name, {f"{name}:" if name != "clamp" else name: name})
    for sign, flag in spellings.items():
        if sign in after and (sign not in before or name == "op_sel_hi"):
            return flag
    if name == "op_sel":
        if shown := re.search(r"op_sel:\[(.*?)\]", after):
            return f"op_sel{shown[1].count(',') + 1}"
        return "op_sel0" if ".h" in after else None
    if name == "acc" and len(re.findall(r" a[\[\d]", after)) > len(re.findall(r" a[\[\d]", before)):
        return "acc"
    return None
