"""A drop that many cases share, each too little to show it alone."""

from collections.abc import Mapping
from dataclasses import replace

from rlrun import stats
from rlrun.release.record.model import Criteria, Pooled
from rlrun.release.verdict.rules import Effect, p_text, percent

MIN_CASES = 3
SCREEN_ALPHA = 0.1
CONFIRM_ALPHA = 0.025  # after the screen, 0.25% against the baseline and as much against a reference
OUTSIDE_ALPHA = 0.0025  # likewise twice
LOOKS = 2  # at fresh seeds; they share each of the two alphas above
STORED_ALPHA = 0.01  # with no fresh seeds to follow


def confirming_seeds(cases: int, criteria: Criteria, look: int) -> int:
    """Each look, counted from 1, adds about a hundred runs a release, as 5 to 10 for each case."""
    return min(look * min(max(100 // cases, 5), 10), criteria.max_confirm_seeds)


def pool(against: str, effects: Mapping[str, Effect], alpha: float) -> Pooled | None:
    """Test `effects`, by case, together. The case that fell most is left out of the test, since it has its own gate."""
    drops = {name: effect.drop for name, effect in effects.items() if effect.drop is not None}
    if len(drops) < MIN_CASES:
        return None
    worst = max(drops, key=drops.__getitem__)
    # Cases without a scale stay in: their baselines are the unlucky ones, and the rest would seem to have dropped.
    p = stats.pooled_p([(effects[name].old, effects[name].new) for name in effects if name != worst])
    drop = stats.interquartile_mean(list(drops.values()))
    pooled = Pooled(against=against, verdict="pass", cases=list(effects), drop=drop, p=p)
    if p > alpha or drop <= stats.mean([effect.criteria.tolerance for effect in effects.values()]) / 10:
        reason = f"Taken together, the {len(effects)} cases that differ from {against} show no drop."
        return replace(pooled, reason=reason)
    reason = f"Together, {len(effects)} cases are {percent(drop)} worse than {against} ({p_text(p)})."
    return replace(pooled, verdict="regressed", reason=reason)
