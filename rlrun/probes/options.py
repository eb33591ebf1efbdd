"""What a user says about a learner, and which probes that makes possible."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rlrun.errors import UsageError, unknown

Actions = Literal["discrete", "continuous"]

ENV_ID = "RlrunProbe-v0"
NAMES = ("learns", "termination", "time_limit", "reset", "discount", "bounds", "entropy", "seeding", "memory")
ENTROPY_DIMENSIONS = 4
ENTROPY_RANGE = (-4.0, 0.25)  # nats a dimension; higher, and the bounds of the actions distort the estimate
DEFAULT_STEPS: Mapping[Actions, int] = {"discrete": 150_000, "continuous": 60_000}
MAX_STEPS = 10_000_000
MAX_SEEDS = 100


@dataclass(frozen=True, kw_only=True)
class ProbeOptions:
    actions: Actions | None = None  # None: whichever the learner takes
    gamma: float | None = None
    target_entropy: float | None = None  # nats a dimension
    memory: bool = False
    only: tuple[str, ...] | None = None
    steps: int | None = None  # the most that one run may take
    seeds: int = 1
    hang_seconds: float = 300.0  # the longest that a busy script may go without a step
    takes_seed: bool = True  # whether its command has {seed}

    def __post_init__(self) -> None:
        low, high = ENTROPY_RANGE
        for name in self.only or ():
            if name not in NAMES:
                raise unknown("probe", name, NAMES)
        if self.only is not None and not self.only:
            raise UsageError(f"No probe is named. Choose from: {', '.join(NAMES)}.")
        if self.gamma is not None and not 0 < self.gamma <= 1:
            raise UsageError(f"The discount should be above 0 and at most 1, not {self.gamma}.")
        if self.target_entropy is not None and not low <= self.target_entropy <= high:
            raise UsageError(
                f"The target entropy should be from {low:g} to {high:g} nats for one action dimension, "
                f"not {self.target_entropy:g}. SAC's usual target is -1."
            )
        if self.steps is not None and not 1 <= self.steps <= MAX_STEPS:
            raise UsageError(f"A probe takes 1 to {MAX_STEPS:,} steps, not {self.steps:,}.")
        if not 1 <= self.seeds <= MAX_SEEDS:
            raise UsageError(f"A probe takes 1 to {MAX_SEEDS} seeds, not {self.seeds:,}.")
        if not self.hang_seconds > 0:
            raise UsageError(f"The seconds until a script counts as hung should be above 0, not {self.hang_seconds}.")

    @property
    def names(self) -> list[str]:
        return [name for name in NAMES if self.only is None or name in self.only]

    def budget(self, actions: Actions) -> int:
        return self.steps or DEFAULT_STEPS[actions]
