"""PyFR end to end: carry a density wave across a periodic square.

With uniform velocity and pressure the Euler equations just translate the
density, so the answer is known in closed form.  Works with PyFR 1.15 and 3.1.

usage: pyfr_wave.py [RANKS]      (run with the Python that has PyFR)
"""

import csv
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from verdict import report

CELLS, T_END = 6, 0.05
EXACT = "1 + 0.2*sin(2*pi*(x + y - 1.5*{t}))"
CONFIG = f"""
[backend]
precision = double
[backend-hip]
device-id = local-rank
[constants]
gamma = 1.4
[solver]
system = euler
order = 3
[solver-time-integrator]
formulation = std
scheme = rk4
controller = none
tstart = 0
tend = {T_END}
dt = 0.0025
[solver-interfaces]
riemann-solver = rusanov
[solver-interfaces-line]
flux-pts = gauss-legendre
[solver-elements-quad]
soln-pts = gauss-legendre
[soln-ics]
rho = {EXACT.format(t=0)}
u = 1.0
v = 0.5
p = 1.0
[soln-plugin-integrate]
nsteps = 20
file = sums.csv
header = true
int-mass = rho
int-err = (rho - ({EXACT.format(t="t")}))*(rho - ({EXACT.format(t="t")}))
"""


def mesh(n: int) -> str:
    """The unit square as n x n quadrilaterals, in Gmsh 2.2 text."""

    def node(i: int, j: int) -> int:
        return j * (n + 1) + i + 1

    names = [
        '1 1 "periodic_0_l"',
        '1 2 "periodic_0_r"',
        '1 3 "periodic_1_l"',
        '1 4 "periodic_1_r"',
        '2 5 "fluid"',
    ]
    nodes = [f"{node(i, j)} {i / n} {j / n} 0" for j in range(n + 1) for i in range(n + 1)]
    items = []
    for k in range(n):
        items += [
            f"1 2 1 1 {node(0, k)} {node(0, k + 1)}",
            f"1 2 2 2 {node(n, k)} {node(n, k + 1)}",
            f"1 2 3 3 {node(k, 0)} {node(k + 1, 0)}",
            f"1 2 4 4 {node(k, n)} {node(k + 1, n)}",
        ]
    items += [
        f"3 2 5 5 {node(i, j)} {node(i + 1, j)} {node(i + 1, j + 1)} {node(i, j + 1)}"
        for j in range(n)
        for i in range(n)
    ]
    items = [f"{k} {item}" for k, item in enumerate(items, 1)]
    text = "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n"
    for title, rows in ("PhysicalNames", names), ("Nodes", nodes), ("Elements", items):
        text += "\n".join([f"${title}", str(len(rows)), *rows, f"$End{title}\n"])
    return text


def main() -> None:
    ranks = sys.argv[1] if len(sys.argv) > 1 else "1"
    pyfr = [sys.executable, "-m", "pyfr"]
    solve = [*pyfr, "run", "-b", "hip", "box.pyfrm", "wave.ini"]
    commands = [[*pyfr, "import", "box.msh", "box.pyfrm"], solve]
    if ranks != "1":
        partition = [*pyfr, "partition", "add", "box.pyfrm", ranks]
        commands[1:] = [partition, [str(Path(sys.executable).with_name("mpiexec")), "-n", ranks, *solve]]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "box.msh").write_text(mesh(CELLS))
        Path(folder, "wave.ini").write_text(CONFIG)
        environment = dict(os.environ, XDG_CACHE_HOME=folder)  # no kernels from earlier runs
        for command in commands:
            subprocess.run(command, cwd=folder, env=environment, check=True)
        rows = csv.DictReader(Path(folder, "sums.csv").read_text().splitlines())
        last = {name: float(value) for name, value in list(rows)[-1].items()}
    error, drift = math.sqrt(last["int-err"]), abs(last["int-mass"] - 1)
    # A field that never moved has an error of 0.066.
    is_right = abs(last["t"] - T_END) < 1e-9 and error < 2e-4 and drift < 1e-12
    report(is_right, f"pyfr on {ranks} rank(s): L2 error {error:.6e}, mass drift {drift:.1e}")


if __name__ == "__main__":
    main()
