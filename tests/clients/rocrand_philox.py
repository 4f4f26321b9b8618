"""A shipped binary library: rocRAND's Philox4x32-10 against the published algorithm."""

import ctypes
import sys

from verdict import DEVICE_TO_HOST, call, report

MASK = 0xFFFFFFFF
PHILOX = 404  # ROCRAND_RNG_PSEUDO_PHILOX4_32_10
SEED, COUNT = 0x0123456789ABCDEF, 4099  # not a multiple of 4, to reach the tail code


def philox(counter: tuple[int, int, int, int], key: tuple[int, int]) -> list[int]:
    a, b, c, d = counter
    k0, k1 = key
    for _ in range(10):
        p, q = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (q >> 32) ^ b ^ k0, q & MASK, (p >> 32) ^ d ^ k1, p & MASK
        k0, k1 = (k0 + 0x9E3779B9) & MASK, (k1 + 0xBB67AE85) & MASK
    return [a, b, c, d]


def expected() -> list[int]:
    key = SEED & MASK, SEED >> 32
    return [word for i in range(COUNT // 4 + 1) for word in philox((i, 0, 0, 0), key)][:COUNT]


def generated() -> list[int]:
    hip, rocrand = ctypes.CDLL("libamdhip64.so.5"), ctypes.CDLL("librocrand.so.1")
    generator, device, host = ctypes.c_void_p(), ctypes.c_void_p(), (ctypes.c_uint32 * COUNT)()
    size = ctypes.c_size_t(ctypes.sizeof(host))
    call(hip.hipMalloc, ctypes.byref(device), size)
    call(rocrand.rocrand_create_generator, ctypes.byref(generator), PHILOX)
    call(rocrand.rocrand_set_seed, generator, ctypes.c_uint64(SEED))
    call(rocrand.rocrand_generate, generator, device, ctypes.c_size_t(COUNT))
    call(hip.hipMemcpy, host, device, size, DEVICE_TO_HOST)
    call(rocrand.rocrand_destroy_generator, generator)
    call(hip.hipFree, device)
    return list(host)


def main() -> None:
    # Known answer published with Random123.
    if philox((0, 0, 0, 0), (0, 0)) != [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]:
        sys.exit("the reference is wrong")
    wrong = sum(got != want for got, want in zip(generated(), expected(), strict=True))
    report(wrong == 0, f"rocrand philox: {wrong} wrong of {COUNT}")


if __name__ == "__main__":
    main()
