"""Each of rocRAND's generators has the moments of its distributions, and Sobol's first dimension is exact."""

import ctypes
import math
import statistics
from typing import Any

from verdict import DEVICE_TO_HOST, call, report

GENERATORS = {"xorwow": 401, "mrg32k3a": 402, "mtgp32": 403, "philox": 404, "sobol32": 501}
COUNT = 1 << 16
# The element, the parameters, and the mean and variance that they give.
DISTRIBUTIONS: dict[str, tuple[Any, list[Any], float, float]] = {
    "_uniform": (ctypes.c_float, [], 0.5, 1 / 12),
    "_normal": (ctypes.c_float, [ctypes.c_float(3), ctypes.c_float(2)], 3, 4),
    "_normal_double": (ctypes.c_double, [ctypes.c_double(-1), ctypes.c_double(0.5)], -1, 0.25),
    "_poisson": (ctypes.c_uint32, [ctypes.c_double(20)], 20, 20),
}
hip, rocrand = ctypes.CDLL("libamdhip64.so.5"), ctypes.CDLL("librocrand.so.1")


def generate(kind: int, distribution: str, element: Any, parameters: list[Any]) -> list[Any]:
    generator, device, host = ctypes.c_void_p(), ctypes.c_void_p(), (element * COUNT)()
    size = ctypes.c_size_t(ctypes.sizeof(host))
    call(hip.hipMalloc, ctypes.byref(device), size)
    call(rocrand.rocrand_create_generator, ctypes.byref(generator), kind)
    call(
        getattr(rocrand, f"rocrand_generate{distribution}"),
        generator,
        device,
        ctypes.c_size_t(COUNT),
        *parameters,
    )
    call(hip.hipMemcpy, host, device, size, DEVICE_TO_HOST)
    call(rocrand.rocrand_destroy_generator, generator)
    call(hip.hipFree, device)
    return list(host)


def main() -> None:
    for name, kind in GENERATORS.items():
        for distribution, (element, parameters, mean, variance) in DISTRIBUTIONS.items():
            values = generate(kind, distribution, element, parameters)
            errors = [
                (statistics.fmean(values) - mean) / math.sqrt(variance / COUNT),
                (statistics.pvariance(values) / variance - 1) / math.sqrt(2 / COUNT),
            ]
            worst = max(map(abs, errors))
            report(worst < 4, f"rocrand {name}{distribution}: {worst:.1f} standard errors off")
    reflected_gray_code = [int(f"{index ^ index >> 1:032b}"[::-1], 2) for index in range(COUNT)]
    report(generate(GENERATORS["sobol32"], "", ctypes.c_uint32, []) == reflected_gray_code, "rocrand sobol32")


if __name__ == "__main__":
    main()
