"""How far apart two events are, relative to their size."""

import math

import numpy as np
from numpy.typing import NDArray

from rlrun.diff.recording import OF_OPTIMISERS, SAMPLES, Event

ROUNDING = 1e-4  # the largest error that another order of float32 operations may cause
# A tensor counts as at least this share of all. Some gradients are 0 but for rounding, as is a bias's before BatchNorm.
_LEAST_SHARE = 0.01
_ROUNDING_OF_A_TENSOR = 5e-4  # its terms can cancel, as TD errors do in the gradient of a critic's bias


def is_beyond_rounding(old: Event, new: Event) -> bool:
    overall, worst = _errors(old, new)
    return overall > ROUNDING or worst > (_ROUNDING_OF_A_TENSOR if old.stage in OF_OPTIMISERS else ROUNDING)


def error(old: Event | None, new: Event | None) -> float:
    """That of the tensor or the element that is furthest off. A critic's large gradient then hides no actor's."""
    return _errors(old, new)[1]


def overall_error(old: Event | None, new: Event | None) -> float:
    return _errors(old, new)[0]


def _errors(old: Event | None, new: Event | None) -> tuple[float, float]:
    if old is None or new is None:
        return (0.0, 0.0) if old is new else (math.inf, math.inf)
    if (old.stage, old.size) != (new.stage, new.size):
        return math.inf, math.inf
    if old.digest == new.digest or old.parts_digest == new.parts_digest:
        return 0.0, 0.0
    if not math.isfinite(old.norm + new.norm):
        return math.inf, math.inf
    # An environment's values count as at least 1, since many are near 0 by chance.
    of_optimiser = old.stage in OF_OPTIMISERS
    scale = max(old.norm, new.norm, 1e-30 if of_optimiser else 1.0)
    if len(old.parts) and sorted(old.parts[:, 0]) == sorted(new.parts[:, 0]):
        distances, norms = _from_nearest(old.parts, new.parts)
        least = _LEAST_SHARE * scale if of_optimiser else 1.0
        return math.hypot(*distances) / math.sqrt(2) / scale, float((distances / np.maximum(norms, least)).max())
    ours, theirs = ((it.values if it.is_whole else it.values[SAMPLES:]).tolist() for it in (old, new))
    overall = math.dist(ours, theirs) / scale
    if of_optimiser or not old.is_whole:
        return overall, overall
    return overall, max(abs(a - b) / max(abs(a), abs(b), 1.0) for a, b in zip(ours, theirs, strict=True))


def _from_nearest(ours: NDArray[np.float64], theirs: NDArray[np.float64]) -> tuple[NDArray[np.float64], ...]:
    """For each part of either side, its distance from the other side's nearest of that size, and its own norm."""
    apart = np.linalg.norm(ours[:, None, 2:] - theirs[:, 2:], axis=2)
    apart[ours[:, :1] != theirs[:, 0]] = math.inf
    return np.concatenate([apart.min(1), apart.min(0)]), np.concatenate([ours[:, 1], theirs[:, 1]])
