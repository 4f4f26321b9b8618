"""Reads encodings.txt."""

from dataclasses import dataclass
from pathlib import Path


class Field:
    """Some bits of an instruction."""

    def __init__(self, text: str) -> None:
        parts, _, scale = text.partition("<<")
        self.scale = int(scale or 0)
        self.bits: list[int] = []
        for part in parts.split("+"):
            lowest, width = map(int, part.split(":"))
            self.bits += range(lowest, lowest + width)

    def put(self, word: int, value: int) -> int:
        """Returns the word with this field set to the value."""
        for index, bit in enumerate(self.bits):
            word = word & ~(1 << bit) | (value >> self.scale + index & 1) << bit
        return word


@dataclass
class Encoding:
    """A line of encodings.txt."""

    name: str
    size: int
    prefix: str
    fields: dict[str, Field]

    def put(self, word: int, **values: int) -> int:
        """Sets fields of the word, passing over those that this encoding lacks."""
        for name, value in values.items():
            if name in self.fields:
                word = self.fields[name].put(word, value)
        return word

    def word(self, opcode: int) -> int:
        """The word with this opcode and every other field zero."""
        return self.put(int(self.prefix.ljust(32, "0"), 2), op=opcode)

    def matches(self, word: int) -> bool:
        """Whether the word starts with this encoding's bits."""
        return f"{word & 0xFFFFFFFF:032b}".startswith(self.prefix)

    def opcodes(self) -> range:
        """Every value of the opcode field."""
        return range(1 << len(self.fields["op"].bits) if "op" in self.fields else 1)


def encodings_of(family: str) -> dict[str, Encoding]:
    """The family's encodings by name, in the order in which they are matched."""
    encodings = {}
    applies = False
    for line in Path(__file__).with_name("encodings.txt").read_text().splitlines():
        if line.startswith("["):
            applies = family in line.strip("[]").split()
        elif applies and line and not line.startswith("#"):
            name, size, prefix, *fields = line.split()
            pairs = (field.split("=") for field in fields)
            encodings[name] = Encoding(name, int(size), prefix, {key: Field(text) for key, text in pairs})
    return encodings
