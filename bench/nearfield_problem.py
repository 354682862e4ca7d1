"""A seeded near-field N-body problem, and its float64 reference.

Equal-mass particles of a Plummer sphere (scale radius 1, total mass 1, no outer cut) are
sorted along a Morton curve and cut into leaves of a fixed size. Leaves a != b are near unless
radius_a + radius_b <= theta * distance, taking each leaf's bounding-box centre and half
diagonal. Sparse outer leaves are huge and near to every other, so row lengths are skewed.

For target i and source j, with r2 = |x_j - x_i|^2 + softening^2 and G = 1,
    acceleration_i += m_j (x_j - x_i) / r2^(3/2),    potential_i -= m_j / r2^(1/2).
The leaf-pair term sums over the leaves in the target leaf's row; the self term sums over the
target's own leaf, j != i.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Problem:
    """Leaf-major particles and the near leaves of each leaf, in compressed rows."""

    positions: NDArray[np.float32]  # (leaves, leaf_size, 3); zero in unused slots
    masses: NDArray[np.float32]  # (leaves, leaf_size); zero in unused slots
    mask: NDArray[np.bool_]  # (leaves, leaf_size); only the last leaf has unused slots
    offsets: NDArray[np.int32]  # (leaves + 1,)
    neighbours: NDArray[np.int32]  # ascending within a row; never the row's own leaf
    softening: float

    def row(self, leaf: int) -> NDArray[np.int32]:
        return self.neighbours[self.offsets[leaf] : self.offsets[leaf + 1]]

    def pair_counts(self) -> tuple[int, int]:
        """Directed particle pairs in the leaf-pair term and in the self term."""
        filled = self.mask.sum(axis=1, dtype=np.int64)
        targets = np.repeat(filled, np.diff(self.offsets))
        return int(targets @ filled[self.neighbours]), int(filled @ (filled - 1))


def plummer(n: int, seed: int) -> Array:
    """n positions, by inverting the enclosed mass r^3 / (1 + r^2)^(3/2)."""
    rng = np.random.default_rng(seed)
    radius = (rng.uniform(1e-9, 1 - 1e-9, n) ** (-2 / 3) - 1) ** -0.5
    direction = rng.standard_normal((n, 3))
    positions: Array = direction * (radius / np.linalg.norm(direction, axis=1))[:, None]
    return positions


def morton_order(points: Array, bits: int = 21) -> NDArray[np.intp]:
    """The permutation that sorts points along a Morton curve over their bounding box."""
    low = points.min(axis=0)
    extent = np.maximum(points.max(axis=0) - low, 1e-30)
    cells = ((points - low) / extent * (2**bits - 1)).astype(np.int64)
    key = np.zeros(len(points), dtype=np.int64)
    for bit in range(bits):
        for axis in range(3):
            key |= ((cells[:, axis] >> bit) & 1) << (3 * bit + axis)
    return np.argsort(key, kind="stable")


def generate(
    n: int = 200_000, leaf_size: int = 256, theta: float = 1.0, seed: int = 0, softening: float = 1e-7
) -> Problem:
    """The problem for n >= 1 particles; a smaller theta gives longer rows."""
    points = plummer(n, seed)
    points = points[morton_order(points)]
    starts = np.arange(0, n, leaf_size)
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    centre, radius = (low + high) / 2, np.linalg.norm(high - low, axis=1) / 2
    rows = []
    for leaf in range(len(starts)):
        near = radius + radius[leaf] > theta * np.linalg.norm(centre - centre[leaf], axis=1)
        near[leaf] = False
        rows.append(np.flatnonzero(near))
    mask = np.arange(len(starts) * leaf_size).reshape(-1, leaf_size) < n
    positions = np.zeros((*mask.shape, 3), dtype=np.float32)
    positions[mask] = points
    offsets = np.cumsum([0, *map(len, rows)]).astype(np.int32)
    masses = (mask / n).astype(np.float32)
    return Problem(positions, masses, mask, offsets, np.concatenate(rows).astype(np.int32), softening)


def _block(problem: Problem, target: int, source: int) -> Array:
    """(leaf_size, 4): the field of one leaf at the particles of another, or of itself."""
    delta = problem.positions[source].astype(np.float64) - problem.positions[target][:, None]
    live = problem.mask[target][:, None] & problem.mask[source]
    if source == target:
        np.fill_diagonal(live, False)
    r2 = np.where(live, np.einsum("ijx,ijx->ij", delta, delta) + problem.softening**2, np.inf)
    weight = problem.masses[source] / np.sqrt(r2)
    return np.column_stack([np.einsum("ij,ijx->ix", weight / r2, delta), -weight.sum(axis=1)])


def leaf_pair_term(problem: Problem, leaves: Iterable[int]) -> Array:
    """(len(leaves), leaf_size, 4): acceleration x, y, z and potential; zero in unused slots."""
    zero = np.zeros((problem.mask.shape[1], 4))
    return np.stack([sum((_block(problem, a, b) for b in problem.row(a)), zero) for a in leaves])


def self_term(problem: Problem, leaves: Iterable[int]) -> Array:
    """The same layout, for the pairs inside each leaf."""
    return np.stack([_block(problem, a, a) for a in leaves])
