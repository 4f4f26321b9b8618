"""What Coxa adds to loading rocSPARSE and making a handle, which launches a kernel.

usage: large_library.py COXA

The baseline loads the library over a runtime whose functions do nothing, so it is the loader's work alone.
Each figure is the median of five runs, the first of which has an empty kernel cache.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = 5
LOAD = """
import ctypes, resource, sys, time
start = time.perf_counter()
library = ctypes.CDLL("librocsparse.so.0")
if sys.argv[1:]:
    assert library.rocsparse_create_handle(ctypes.byref(ctypes.c_void_p())) == 0
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
"""


def build_empty_runtime(folder: Path) -> None:
    library = subprocess.check_output(["cc", "-print-file-name=librocsparse.so.0"], text=True).strip()
    imports = subprocess.check_output(["nm", "-Du", "--format=just-symbols", library], text=True).split()
    symbols = [name.split("@") for name in imports if "@hip_" in name]
    (folder / "empty.c").write_text("".join(f"long {name}() {{ return 0; }}\n" for name, _ in symbols))
    (folder / "versions").write_text("".join(f"{node} {{}};\n" for node in {node for _, node in symbols}))
    link = ["cc", "-shared", "empty.c", "-Wl,--version-script=versions", "-o", "libamdhip64.so.5"]
    subprocess.run(link, cwd=folder, check=True)


def measure(label: str, command: list[str], **variables: str) -> tuple[float, float]:
    runs = [subprocess.check_output(command, env=os.environ | variables).split() for _ in range(RUNS)]
    seconds, megabytes = (statistics.median(float(run[column]) for run in runs) for column in (0, 1))
    print(f"{label:<28}{seconds:7.3f} s {megabytes:7.1f} MB   (first run {float(runs[0][0]):.3f} s)")
    return seconds, megabytes


def main() -> None:
    load = [sys.executable, "-c", LOAD]
    with tempfile.TemporaryDirectory() as folder:
        build_empty_runtime(Path(folder))
        alone = measure("the library alone", load, LD_LIBRARY_PATH=folder)
        served = measure("on Coxa, with a handle", [sys.argv[1], "run", *load, "handle"], COXA_CACHE=folder)
    print(f"{'Coxa adds':<28}{served[0] - alone[0]:7.3f} s {served[1] - alone[1]:7.1f} MB")


if __name__ == "__main__":
    main()
