"""LLVM 22's AMDGPU disassembler, through its C API."""

import ctypes
from typing import NamedTuple

_LIBRARY = ctypes.CDLL("libLLVM.so.22.1")
for _part in ("TargetInfo", "TargetMC", "Disassembler"):
    getattr(_LIBRARY, f"LLVMInitializeAMDGPU{_part}")()
_POINTER = ctypes.c_void_p
_LIBRARY.LLVMCreateDisasmCPUFeatures.restype = _POINTER
_LIBRARY.LLVMCreateDisasmCPUFeatures.argtypes = [
    *[ctypes.c_char_p] * 3,
    _POINTER,
    ctypes.c_int,
    _POINTER,
    _POINTER,
]
_LIBRARY.LLVMDisasmInstruction.argtypes = [
    _POINTER,
    ctypes.c_char_p,
    ctypes.c_uint64,
    ctypes.c_uint64,
    ctypes.c_char_p,
    ctypes.c_size_t,
]


class Decoded(NamedTuple):
    """An instruction as LLVM prints it, and its size in bytes."""

    text: str
    size: int


class Disassembler:
    """The disassembler for one target and wave size."""

    def __init__(self, target: str, lanes: int) -> None:
        features = f"+wavefrontsize{lanes}"
        if target.startswith(("gfx11", "gfx12")):
            features += ",+real-true16"
        self._context = _LIBRARY.LLVMCreateDisasmCPUFeatures(
            b"amdgcn-amd-amdhsa", target.encode(), features.encode(), None, 0, None, None
        )
        self._text = ctypes.create_string_buffer(512)

    def decode(self, word: int) -> Decoded | None:
        """Returns None if LLVM rejects the word or marks one of its operands as invalid."""
        size = _LIBRARY.LLVMDisasmInstruction(
            self._context, word.to_bytes(20, "little"), 20, 0, self._text, len(self._text)
        )
        text = self._text.value.decode().strip()
        return Decoded(text, size) if size and "/*" not in text and ";" not in text else None
