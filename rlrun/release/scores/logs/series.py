"""The values that a log holds for one key, and the names and numbers that all formats share."""

import math
import re
from array import array
from collections.abc import Collection, Iterable
from typing import Any

from rlrun.errors import unknown
from rlrun.release.scores.scoring import MAX_VALUES, NO_STEP, Scoring

Scalar = tuple[str, float]  # one logged value, with its name

ONE_SEED = "Let the command train only the seed that it is given"

# In lower case. Of each group, the first that a log has is used.
STEP_NAMES = (
    *("frames", "global_step", "time/total_timesteps", "total_timesteps", "timesteps", "step", "steps", "_step"),
    *("num_env_steps_sampled_lifetime", "env_runners/num_env_steps_sampled_lifetime", "timesteps_total"),  # RLlib
    *("totalenvinteracts", "totalenvsteps"),  # Spinning Up; garage and OmniSafe
    *("env_step", "actor_steps", "trainer/global_step", "xs"),  # Tianshou; Acme; Lightning on wandb; Dreamer's results
    *("misc/total_timesteps", "total/steps"),  # OpenAI Baselines
    *("env_steps", "total_steps", "timestep", "frame", "t_env"),
)
COUNTER_NAMES = ("training_iteration", "iteration", "epoch", "episode")
RUN_NAMES = ("seed", "run", "run_id", "run_name", "trial", "trial_id", "algo", "algorithm")

# How NumPy and torch print one number: [22.], np.float32(22.0), tensor([22.], device='cuda:0').
_WRAPPED = re.compile(r"(?:(?:tensor|[aA]rray|(?:np|numpy)\.\w+)\()?\[* *([-+.\w]+) *\]*(?:(?:, \w+=[^,()]+)*\))?")
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+")


class NoScoreError(Exception):
    """An attempt left nothing that can be trusted as its score."""


class Series:
    """Values in the order of writing, in arrays, since a log can have millions."""

    def __init__(self, source: str) -> None:
        self.source = source  # for messages, so never an absolute path
        self.values = array("d")
        self.steps = array("d")  # NaN where a value has none
        self.step_name = "step"
        self.counts_steps = True  # False: `steps` counts something else, such as epochs, and only shows the order
        self.run_name = "seed"
        self.runs = array("q")  # the hash of each value's label under `run_name`
        self.envs = 1  # how many environments' episodes the steps are the sum of
        self._blanks = 0
        self._sparse = False

    def add(self, step: float | None, value: float, run: Any = None) -> None:
        if len(self.values) == MAX_VALUES:
            raise NoScoreError(f"{self.source} has over {MAX_VALUES:,} scores, which is the limit. Log less often.")
        self.steps.append(math.nan if step is None else step)
        self.values.append(value)
        if run is not None:
            self.runs.append(hash(str(run)))
        if self._blanks:
            self._sparse = True

    def add_blank(self) -> None:
        self._blanks += 1

    @property
    def ends_blank(self) -> bool:
        """Whether several rows had a value, and all after them lacked it."""
        return len(self.values) > 1 and self._blanks > 0 and not self._sparse

    def choose_columns(self, scoring: Scoring, names: Collection[str], where: str) -> tuple[str | None, str | None]:
        """Of a row's `names`, those of the step and of the label that tells runs apart."""
        by_lower = {name.lower(): name for name in names if name != scoring.key}
        run = _first(RUN_NAMES, by_lower)
        self.run_name = run or self.run_name
        if scoring.step is None:
            step = _first(STEP_NAMES, by_lower)
            if step is None and not self.values and _first(COUNTER_NAMES, by_lower):
                self.counts_steps = False
            if not self.counts_steps:
                step = _first(COUNTER_NAMES, by_lower)
        elif scoring.step in names:
            step = scoring.step
        elif (step := by_lower.get(scoring.step.lower())) is None and scoring.step != NO_STEP:
            raise NoScoreError(f"{where}: {unknown('step column', scoring.step, names)}")
        self.step_name = step or self.step_name
        return step, run


def _first(wanted: Iterable[str], by_lower: dict[str, str]) -> str | None:
    return next((by_lower[name] for name in wanted if name in by_lower), None)


def words(name: str) -> str:
    """A metric's name as words in lower case: "eval/meanReward" gives "eval mean reward"."""
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower().strip()


def some_of(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def several_matches(scoring: Scoring, names: Collection[str]) -> NoScoreError:
    return NoScoreError(
        f"{scoring.file!r} should match one run, and matches {len(names)}: {some_of(names)}. Narrow score.file."
    )


def unwrapped(text: str) -> str:
    """The number in what NumPy or torch print for one, and otherwise `text`."""
    return found[1] if len(text) < 200 and (found := _WRAPPED.fullmatch(text.strip())) else text


def to_number(value: Any, where: str) -> float:
    try:
        if not isinstance(value, bool):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        if isinstance(value, str) and unwrapped(value) != value:
            return to_number(unwrapped(value), where)
        if isinstance(value, dict) and "py/object" in value:  # how Sacred stores a NumPy number
            return to_number(value.get("value"), where)
    raise NoScoreError(f"{where}: {str(value)[:60]!r} is not a number.")


def to_step(value: Any, where: str) -> float | None:
    if value is None:
        return None
    step = to_number(value.replace(",", "") if isinstance(value, str) and _THOUSANDS.fullmatch(value) else value, where)
    if not math.isfinite(step):
        raise NoScoreError(f"{where}: {value} is not a step.")
    return step
