"""Draws seeded samples of rocBLAS's and hipBLASLt's tests that are broad and cheap.

Most of the time goes into translating kernels. So a sample takes small problems only, and takes them a few
at a time from families that are likely to share their kernels.
"""

import math
import random
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from amd_records import HIPBLASLT, ROCBLAS, Suite

TARGETS = ("gfx908", "gfx90a", "gfx942", "gfx1100", "gfx1201")
CATEGORIES = [b"smoke", b"quick", b"pre_checkin", b"nightly"]

# Every GEMM that rocBLAS has, by its `rocblas_datatype` for A, for C and for the sums.
GEMM_TYPES = {
    (150, 150, 150): "f16",
    (150, 150, 151): "f16, f32 sums",
    (150, 151, 151): "f16 to f32",
    (168, 168, 151): "bf16",
    (168, 151, 151): "bf16 to f32",
    (160, 162, 162): "i8 to i32",
    (151, 151, 151): "f32",
    (152, 152, 152): "f64",
    (154, 154, 154): "complex f32",
    (155, 155, 155): "complex f64",
}
GEMM = r"gemm(_batched|_strided_batched)?(_ex)?"
LEVEL_1 = r"(asum|axpy|copy|dotc?|iamax|iamin|nrm2|rotm?g?|scal|swap|set_get_vector)(_.*)?"
LEVEL_3 = r"(geam_ex|gemmt|(he|sy)(mm|rk|rkx|r2k)|trmm|trsm|trtri)(_.*)?"
# These run no kernel, run every kernel in the library, or are slow tests of rocBLAS's own log files.
LEFT_OUT = r".*_bad_arg|.*_get_solutions|logging|ostream_threadsafety"

# The largest problems, in multiplications.
MOST_LEVEL_1, MOST_LEVEL_2, MOST_LEVEL_3 = 40_000, 300_000, 2_500_000
MOST_ELEMENTS, MOST_BATCH = 1 << 20, 300
# The size that a record has along an axis that its function lacks.
UNUSED_SIZE = 128
# hipBLASLt's `algo_method` that asks its heuristic, and its `hipDataType` for doubles.
BY_HEURISTIC, HIP_R_64F = 0, 1

Key = Callable[[np.ndarray], Sequence[Hashable]]


@dataclass(frozen=True)
class Level:
    key: Key
    # A value of the key gets this many tests or none, so that they share the cost of its kernels.
    least: int = 1


@dataclass(frozen=True)
class Part:
    suite: Suite
    targets: Sequence[str]
    # How many tests must run a kernel and pass, over all the targets, and how many are drawn for that.
    needed: int
    drawn: int
    candidates: Callable[[str], np.ndarray]
    levels: Sequence[Level]

    def draw(self, target: str, scale: float, rng: random.Random) -> list[int]:
        count = math.ceil(self.drawn * scale / len(self.targets))
        return sorted(spread(self.candidates(target), self.levels, count, rng))


def spread(numbers: np.ndarray, levels: Sequence[Level], count: int, rng: random.Random) -> list[int]:
    """Shares `count` among the values of the first level's key, and each share among those of the next."""
    if not levels:
        return rng.sample(numbers.tolist(), min(count, len(numbers)))
    groups = defaultdict(list)
    for number, value in zip(numbers.tolist(), levels[0].key(numbers), strict=True):
        groups[value].append(number)
    waiting = rng.sample(list(groups.values()), len(groups))
    chosen: list[int] = []
    while waiting and (left := count - len(chosen)):
        share = min(left, max(levels[0].least, math.ceil(left / len(waiting))))
        chosen += spread(np.array(waiting.pop()), levels[1:], share, rng)
    return chosen


def by(suite: Suite, *fields: str) -> Key:
    def values(numbers: np.ndarray) -> list[Hashable]:
        rows = np.hstack(
            [suite.records[field][numbers].view("u1").reshape(len(numbers), -1) for field in fields]
        )
        return [row.tobytes() for row in rows]

    return values


def gemm_types(numbers: np.ndarray) -> list[str]:
    """The name of each rocBLAS record's type, or nothing for a mix that the suite does not run."""
    return [GEMM_TYPES.get(tuple(row), "") for row in ROCBLAS.records["types"][numbers][:, ::2].tolist()]


def magnitudes(numbers: np.ndarray) -> list[int]:
    """Most of rocBLAS's records are tiny, so a sample that ignored size would seldom fill a tile."""
    return np.log10(ROCBLAS.records["sizes"][numbers].prod(axis=1)).astype(int).tolist()


def where(texts: np.ndarray, test: Callable[[str], object]) -> np.ndarray:
    """Applies a test to a column of few distinct texts."""
    values = texts.tolist()
    answers = {value: bool(test(value.decode())) for value in set(values)}
    return np.array([answers[value] for value in values])


def matches(texts: np.ndarray, pattern: str) -> np.ndarray:
    return where(texts, lambda text: re.fullmatch(pattern, text))


def is_product(numbers: np.ndarray) -> np.ndarray:
    """Many GEMM records test a refusal, or an alpha of zero, and so multiply nothing."""
    records = ROCBLAS.records
    m, n, k = records["sizes"][numbers].T
    lda, ldb, ldc, _ = records["leading"][numbers].T
    transposes = records["transposes"][numbers]
    fits = (lda >= np.where(matches(transposes, "N."), m, k)) & (
        ldb >= np.where(matches(transposes, ".N"), k, n)
    )
    return fits & (ldc >= m) & (records["alpha"][numbers] != 0) & (np.array(gemm_types(numbers)) != "")


@cache
def small_rocblas_tests() -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the records for GEMM, and of the rest."""
    records = ROCBLAS.records
    functions, sizes, batch = records["function"], records["sizes"].astype(float), records["batch"]
    side = np.where(sizes == UNUSED_SIZE, 0, sizes).max(axis=1)
    side[side == 0] = UNUSED_SIZE
    step = np.maximum(records["leading"].max(axis=1), abs(records["increments"]).max(axis=1))
    elements = np.maximum(side * step, records["strides"].max(axis=1)) * batch
    is_usable = (sizes.min(axis=1) > 0) & (batch > 0) & (batch <= MOST_BATCH)
    is_usable &= (elements <= MOST_ELEMENTS) & (records["devices"] <= 1)
    is_usable &= np.isin(records["category"], CATEGORIES)
    # These run every kernel in the library too, under the name of an ordinary function.
    is_usable &= ~matches(records["name"], ".*get_solutions.*")
    is_gemm = matches(functions, GEMM)

    gemm = np.flatnonzero(is_usable & is_gemm & (sizes.prod(axis=1) * batch <= MOST_LEVEL_3))
    gemm = gemm[is_product(gemm)]

    rest = np.flatnonzero(is_usable & ~is_gemm)
    functions, side, batch = functions[rest], side[rest], batch[rest]
    is_small = np.select(
        [matches(functions, LEFT_OUT), matches(functions, LEVEL_1), matches(functions, LEVEL_3)],
        [False, side * batch <= MOST_LEVEL_1, side**3 * batch <= MOST_LEVEL_3],
        side**2 * batch <= MOST_LEVEL_2,
    )
    return gemm, rest[is_small]


def for_rocblas_target(numbers: np.ndarray, target: str) -> np.ndarray:
    patterns = ROCBLAS.records["targets"][numbers]
    return numbers[where(patterns, lambda pattern: re.match("gfx" + pattern.replace("?", "."), target))]


def small_matmul_tests(target: str) -> np.ndarray:
    records = HIPBLASLT.records
    work = records["m"].astype(float) * records["n"] * records["k"] * records["batch"]
    is_usable = (work > 0) & (work * np.maximum(records["grouped"], 1) <= MOST_LEVEL_3)
    is_usable &= (records["function"] == b"matmul") & np.isin(records["category"], CATEGORIES)
    # The rest try every kernel in the library, or search through them all.
    is_usable &= (records["solutions"] > 0) & (records["algo_method"] == BY_HEURISTIC)
    is_usable &= where(records["targets"], lambda pattern: re.search(pattern, target[3:]))
    is_usable &= where(
        records["other_targets"], lambda pattern: not (pattern and re.search(pattern, target[3:]))
    )
    if target == "gfx908":
        # The library has no TensileLibrary_DD_* file for it, so these fail before they reach a kernel.
        is_usable &= records["types"][:, 0] != HIP_R_64F
    return np.flatnonzero(is_usable)


PARTS = {
    "rocblas-gemm": Part(
        ROCBLAS,
        TARGETS,
        needed=2000,
        drawn=2400,
        candidates=lambda target: for_rocblas_target(small_rocblas_tests()[0], target),
        levels=[
            Level(gemm_types),
            Level(by(ROCBLAS, "transposes"), 3),
            Level(by(ROCBLAS, "function"), 3),
            Level(magnitudes),
        ],
    ),
    "rocblas-rest": Part(
        ROCBLAS,
        TARGETS,
        needed=8000,
        drawn=13000,
        candidates=lambda target: for_rocblas_target(small_rocblas_tests()[1], target),
        levels=[
            Level(by(ROCBLAS, "function"), 13),
            Level(by(ROCBLAS, "types"), 16),
            Level(by(ROCBLAS, "sizes")),
        ],
    ),
    "hipblaslt": Part(
        HIPBLASLT,
        # Debian's hipBLASLt has no kernels for gfx942.
        [target for target in TARGETS if target != "gfx942"],
        needed=500,
        drawn=720,
        candidates=small_matmul_tests,
        levels=[Level(by(HIPBLASLT, "name"), 3), Level(by(HIPBLASLT, "types", "transposes", "epilogue"), 4)],
    ),
}
