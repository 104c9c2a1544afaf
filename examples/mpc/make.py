"""Writes the matrices of a cart's MPC problem into the current folder."""

import numpy as np
from numpy.typing import NDArray

HORIZON, PERIOD = 12, 0.2
MOST_FORCE, MOST_CHANGE = 1.0, 0.5
STATE_COSTS, FORCE_COST = (4.0, 1.0), 0.2

A = np.array([[1, PERIOD], [0, 1]])
B = np.array([PERIOD**2 / 2, PERIOD])


def matrices() -> dict[str, NDArray[np.float64]]:
    # The states over the horizon are free @ state + forced @ forces.
    powers = [np.linalg.matrix_power(A, step) for step in range(HORIZON + 1)]
    free, forced = np.concatenate(powers[1:]), np.zeros((2 * HORIZON, HORIZON))
    for step in range(HORIZON):
        forced[2 * step :, step] = np.concatenate([each @ B for each in powers[: HORIZON - step]])
    weighted = forced.T * np.tile(STATE_COSTS, HORIZON)
    identity = np.eye(HORIZON)
    return {
        "h": weighted @ forced + FORCE_COST * identity,
        "f": weighted @ free,
        "c": np.concatenate([identity, np.diff(identity, axis=0)]),
        "limits": np.repeat([MOST_FORCE, MOST_CHANGE], [HORIZON, HORIZON - 1]),
    }


if __name__ == "__main__":
    for name, matrix in matrices().items():
        np.save(f"{name}.npy", matrix.astype(np.float32))
