"""Writes a data file with two of rocBLAS's quick tests for each function. It runs in the Debian root.

usage: rocblas_sample.py FILE
"""

import random
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from amd_records import ROCBLAS

quick = np.flatnonzero(ROCBLAS.records["category"] == b"quick")
by_function = defaultdict(list)
for number, function in zip(quick.tolist(), ROCBLAS.records["function"][quick].tolist(), strict=True):
    by_function[function].append(number)
generator = random.Random(1)
chosen = [
    number for numbers in by_function.values() for number in generator.sample(numbers, min(2, len(numbers)))
]
ROCBLAS.write(Path(sys.argv[1]), sorted(chosen))
