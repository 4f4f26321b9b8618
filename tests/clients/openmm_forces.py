"""OpenMM's HIP platform against its Reference platform, on a box of charged three-atom molecules."""

import itertools

import numpy as np
import openmm
from verdict import compare

SIDE, SPACING, STEPS = 5, 0.45, 10
SHAPE = np.array([[0, 0, 0], [0.1, 0, 0], [-0.03, 0.09, 0]])


def molecules(method: int) -> openmm.System:
    system = openmm.System()
    system.setDefaultPeriodicBoxVectors(*(SIDE * SPACING * np.eye(3)))
    bonds, angles, pairs = openmm.HarmonicBondForce(), openmm.HarmonicAngleForce(), openmm.NonbondedForce()
    pairs.setNonbondedMethod(method)
    pairs.setCutoffDistance(1.0)
    for centre in range(0, 3 * SIDE**3, 3):
        for mass, charge, depth in (16, -0.8, 0.6), (2, 0.4, 0), (2, 0.4, 0):
            system.addParticle(mass)
            pairs.addParticle(charge, 0.3, depth)
        for first, second in itertools.combinations(range(centre, centre + 3), 2):
            pairs.addException(first, second, 0, 1, 0)
        bonds.addBond(centre, centre + 1, 0.1, 2e5)
        bonds.addBond(centre, centre + 2, 0.1, 2e5)
        angles.addAngle(centre + 1, centre, centre + 2, 1.9, 400)
    for force in bonds, angles, pairs:
        system.addForce(force)
    return system


def simulate(platform: str, method: int, positions: np.ndarray) -> dict[str, np.ndarray]:
    integrator = openmm.VerletIntegrator(0.0005)
    context = openmm.Context(molecules(method), integrator, openmm.Platform.getPlatformByName(platform))
    context.setPositions(positions)
    start = context.getState(getForces=True, getEnergy=True)
    integrator.step(STEPS)
    results = {
        "energy": start.getPotentialEnergy(),
        "forces": start.getForces(asNumpy=True),
        "positions": context.getState(getPositions=True).getPositions(asNumpy=True),
    }
    return {
        name: np.array(it.value_in_unit_system(openmm.unit.md_unit_system)) for name, it in results.items()
    }


def main() -> None:
    lattice = SPACING * np.array(list(itertools.product(range(SIDE), repeat=3)))
    positions = (lattice[:, None] + SHAPE).reshape(-1, 3)
    positions += np.random.default_rng(2).normal(0, 0.01, positions.shape)
    for name in "CutoffPeriodic", "PME":
        method = getattr(openmm.NonbondedForce, name)
        got, wanted = simulate("HIP", method, positions), simulate("Reference", method, positions)
        for what in wanted:
            compare(f"openmm {name} {what}", got[what], wanted[what], 1e-4 * abs(wanted[what]).max())


if __name__ == "__main__":
    main()
