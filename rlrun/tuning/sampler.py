"""Choose the next point to try, with Optuna's tree-structured Parzen estimator (TPE).

Optuna's study is built anew from rlrun's trials for each draw, and seeded by the draw's number. So the sampler has no
state to store, and a search that was killed draws what it would have drawn.
"""

import random
import warnings
from collections.abc import Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from rlrun.runs.seeds import derive_seed
from rlrun.tuning.space import Choice, Dimension, Interval, Point, Space
from rlrun.tuning.standings import standings
from rlrun.tuning.study import Trial

RANDOM_TRIALS = 10
_DRAWS = 5  # by Optuna, for a point that no trial has had


def next_point(space: Space, trials: Sequence[Trial], seed: int) -> Point | None:
    """A point that no trial has had, since the same seeds would repeat its score. None if there is none left."""
    if len(trials) >= space.size:
        return None
    tried, rng = [trial.point for trial in trials], random.Random(derive_seed(seed, "tune", len(trials)))
    study = _optuna_study(space, trials, rng.getrandbits(32))
    for _ in range(_DRAWS):
        drawn = study.ask(_distributions(space)).params
        if (point := {each.key: _tidy(each, drawn[each.key]) for each in space.dimensions}) not in tried:
            return point
    for _ in range(100 * len(trials)):  # an interval between neighbouring floats runs out too
        if (point := {each.key: _uniform(each, rng) for each in space.dimensions}) not in tried:
            return point
    return None


def _optuna_study(space: Space, trials: Sequence[Trial], seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if len(trials) < RANDOM_TRIALS or not any(trial.state == "finished" for trial in trials):
        return optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        # The constant liar counts running trials as bad, so that those drawn meanwhile go elsewhere.
        # Multivariate TPE moves all settings near one good trial, and in a search of tens of trials stays there.
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=1, multivariate=False, constant_liar=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    # TPE uses only the order of trials. It would ignore one marked as failed, and keep drawing where runs crash.
    values, distributions = standings(trials), _distributions(space)
    for trial in trials:
        state = TrialState.COMPLETE if trial.number in values else TrialState.RUNNING
        value = values.get(trial.number)
        study.add_trial(create_trial(state=state, value=value, params=trial.point, distributions=distributions))
    return study


def _distributions(space: Space) -> dict[str, BaseDistribution]:
    return {each.key: _distribution(each) for each in sorted(space.dimensions, key=lambda each: each.key)}


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choice):
        count = len(dimension.texts)
        return IntDistribution(0, count - 1) if dimension.ordered else CategoricalDistribution(list(range(count)))
    if dimension.whole:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def _tidy(dimension: Dimension, value: float) -> float:
    return dimension.rounded(value) if isinstance(dimension, Interval) and not dimension.whole else value


def _uniform(dimension: Dimension, rng: random.Random) -> float:
    if isinstance(dimension, Choice):
        return rng.randrange(len(dimension.texts))
    if dimension.whole:
        return rng.randint(int(dimension.low), int(dimension.high))
    return min(max(dimension.rounded(dimension.at(rng.random())), dimension.low), dimension.high)
