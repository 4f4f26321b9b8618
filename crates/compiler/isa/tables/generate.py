#!/usr/bin/env python3
"""Writes the opcode tables in this folder by sweeping LLVM 22's disassembler.

Usage: generate.py [FAMILY...]. It needs libLLVM.so.22.1; README.md describes the tables.
"""

import copy
import re
import sys
from pathlib import Path

import gfx7
from encodings_file import Encoding, encodings_of
from operations import flags_of, operation_of
from probe import Prober, Row

# For each family, the representative of each instruction set in src/target/table.rs.
FAMILIES = {
    "gfx7": "gfx700",
    "gfx8": "gfx803 gfx810",
    "gfx9": "gfx900 gfx904 gfx906 gfx908 gfx9-generic",
    "cdna2": "gfx90a",
    "cdna3": "gfx942 gfx950 gfx9-4-generic",
    "gfx10": "gfx1010 gfx1012 gfx1013 gfx1030",
    "gfx11": "gfx1100 gfx1150",
    "gfx12": "gfx1201",
    "cdna5": "gfx1250 gfx1251",
}

# LLVM's disassembler falls back on gfx12's tables, and finds these there. Its assembler refuses them.
NOT_IN_CDNA5 = re.compile(r"v_wmma_.*x16x16_|v_s?w?mmac?_.*_iu4|v_swmmac_.*x32_")


def sweep(prober: Prober, encodings: dict[str, Encoding], known: dict[tuple[int, str], Row]) -> list[Row]:
    """Every opcode of a target. `known` spares probing what another target of the family has too."""
    rows = []
    for encoding in encodings.values():
        for opcode in encoding.opcodes():
            owner = next(other for other in encodings.values() if other.matches(encoding.word(opcode)))
            seed = prober.seed(encoding, opcode) if owner is encoding else None
            probed = encoding
            # The 64-bit operations can only be the first half of a pair.
            if encoding.name == "vopd3" and not seed:
                probed = encodings["vopd3x"]
                seed = prober.seed(probed, opcode)
            if seed:
                word, decoded = seed
                if (word, decoded.text) not in known:
                    known[word, decoded.text] = prober.row(probed, opcode, word, decoded.size)
                rows.append(copy.deepcopy(known[word, decoded.text]))
                rows[-1].encoding = encoding.name
    return rows


def merge_long_forms(rows: list[Row]) -> list[Row]:
    """Folds the VOP3 form of a VOP1, VOP2 or VOPC instruction into the row of its short form."""
    long_forms = {row.mnemonic: row for row in rows if row.encoding == "vop3" and "graphics" not in row.flags}
    merged = []
    for row in rows:
        if row.encoding in ("vop1", "vop2", "vopc") and (long := long_forms.get(row.mnemonic)):
            operands = long.operands
            # Before gfx10 only the short form takes the literals that reveal a type.
            if row.operands.get("src0", "b32") != "b32":
                operands["src0"] = row.operands["src0"]
            for role in ("src2", "dst") if row.encoding == "vopc" else ("src2",):
                if role in operands:
                    operands[role] = "mask"
            row.operands = operands
            row.flags = [f"e64={long.opcode:#x}", *long.flags, *row.flags]
            row.flags += ["bare32"] * (not row.suffixed) + ["bare64"] * (not long.suffixed)
            merged.append(id(long))
        elif row.suffixed and row.mnemonic not in long_forms:
            row.flags.append("suffixed")
    for row in long_forms.values():
        if row.suffixed and id(row) not in merged:
            row.flags.append("suffixed")
    return [row for row in rows if id(row) not in merged]


def format_row(row: Row, family: str) -> str:
    """The row as a line of a table."""
    operation = operation_of(row.mnemonic, family)
    name = row.mnemonic + ("" if operation == row.mnemonic else f"={operation}")
    operands = [role if kind == "b32" else f"{role}:{kind}" for role, kind in row.operands.items()]
    flags = row.flags + ([] if "graphics" in row.flags else flags_of(operation))
    return f"{row.encoding:5} {row.opcode:#05x} {name:28} {' '.join(operands + flags)}".rstrip()


def names(prober: Prober, encodings: dict[str, Encoding], rows: list[Row]) -> list[str]:
    """Lines for the names that LLVM gives to hardware registers, messages and buffer formats."""
    lines = []

    def collect(kind: str, mnemonic: str, field: str, values: range, pattern: str, extra: int = 0) -> None:
        row = next((row for row in rows if row.mnemonic == mnemonic), None)
        if not row:
            return
        encoding = encodings[row.encoding]
        for value in values:
            decoded = prober.native.decode(encoding.put(encoding.word(row.opcode), **{field: value | extra}))
            if decoded and (match := re.search(pattern, decoded.text)):
                lines.append(f"{kind} {value:#05x} {match[1]}")

    collect("hwreg", "s_getreg_b32", "immediate", range(64), r"hwreg\((HW_\w+)", 31 << 11)
    collect(
        "message",
        "s_sendmsg",
        "immediate",
        range(256 if "vopd" in encodings else 1024),
        r"sendmsg\((MSG_.*)\)",
    )
    collect("format", "tbuffer_load_format_x", "format", range(128), r"format:(\[.*\])")
    return lines


def write_table(family: str) -> None:
    """Writes the family's table, with a section for each set of targets that share some rows."""
    swept = "gfx8" if family == "gfx7" else family
    encodings = encodings_of(swept)
    known: dict[tuple[int, str], Row] = {}
    targets_of: dict[str, list[str]] = {}
    for target in FAMILIES[family].split():
        prober = Prober(target if swept == family else "gfx803", swept)
        # gfx1251 differs only in which instructions take DPP, and their plain text does not show that.
        rows = merge_long_forms(sweep(prober, encodings, {} if family == "cdna5" else known))
        rows = [row for row in rows if not (family == "cdna5" and NOT_IN_CDNA5.match(row.mnemonic))]
        own_rows = rows if swept == family else gfx7.derive(prober, rows)
        for line in [format_row(row, family) for row in own_rows] + names(prober, encodings, rows):
            targets_of.setdefault(line, []).append(target)
    sections: dict[str, list[str]] = {}
    for line, targets in targets_of.items():
        sections.setdefault(" ".join(targets), []).append(line)
    text = "# Written by generate.py. Do not edit.\n"
    for heading, lines in sections.items():
        text += f"\n[{heading}]\n" + "\n".join(lines) + "\n"
    Path(__file__).with_name(f"{family}.txt").write_text(text)


if __name__ == "__main__":
    for name in sys.argv[1:] or FAMILIES:
        write_table(name)
