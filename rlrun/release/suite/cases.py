"""What a suite holds once it is read: cases, their seeds, and how a command is filled in and scored."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rlrun.launch.jobs.job import fill
from rlrun.probes.options import ProbeOptions
from rlrun.release.record.model import Criteria, MoreScore
from rlrun.release.scores.scoring import MAX_VALUES, Scoring
from rlrun.runs.metrics import TRAIN_RETURN

MAX_SEEDS = 1000
TRAINING = "training"  # the name of the further score that every train case has
_SEED_RANGE = 1_000_000_007  # a prime that leaves room below 2**31 for scripts that add a rank


def seed_of(case: str, index: int) -> int:
    """A case's `index`th seed: the same in every release, distinct within the case, and unrelated between cases."""
    hashed = hashlib.sha256(case.encode()).digest()
    start, stride = int.from_bytes(hashed[:8]), 1 + int.from_bytes(hashed[8:16]) % (_SEED_RANGE - 1)
    return (start + index * stride) % _SEED_RANGE


@dataclass(frozen=True)
class ProbeSpec:
    options: ProbeOptions
    known_failures: tuple[str, ...] = ()


@dataclass(frozen=True)
class ScoreSpec:
    """One of a case's `more_scores`."""

    scoring: Scoring
    criteria: Criteria = field(default_factory=Criteria)
    built_in: bool = False

    @property
    def unjudged(self) -> MoreScore:
        return MoreScore(source=self.scoring.source, criteria=self.criteria, built_in=self.built_in)


MEAN_TRAINING_RETURN = ScoreSpec(Scoring(key=TRAIN_RETURN, last=MAX_VALUES), built_in=True)


@dataclass(frozen=True, kw_only=True)
class CaseSpec:
    """One thing to run: `train` overrides or a `command`. It is scored on several seeds or, with `probe`, probed."""

    name: str
    place: str = ""  # file and line, for messages
    train: tuple[str, ...] | None = None
    command: tuple[str, ...] | None = None
    probe: ProbeSpec | None = None
    score: Scoring = field(default_factory=Scoring)
    more_scores: Mapping[str, ScoreSpec] = field(default_factory=dict)
    seeds: int = 5  # to score, so a probe case has none
    criteria: Criteria = field(default_factory=Criteria)
    timeout_min: float | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    resources: Mapping[str, str] = field(default_factory=dict)  # keys of the launcher's config
    watch: tuple[str, ...] = ()
    videos: str = "**/*.mp4"
    since: str | None = None
    before: "tuple[tuple[str, CaseSpec], ...]" = ()  # the case in releases older than a version; oldest first

    @property
    def seeded(self) -> bool:
        """Whether a run is told its seed, so that it may be expected to repeat itself."""
        return self.takes("seed")

    def takes(self, placeholder: str) -> bool:
        """Whether the value of `{placeholder}` reaches a run. rlrun's own training takes them all."""
        texts = (*(self.command or ()), *self.variables.values())
        return self.train is not None or any(fill(text, {placeholder: ""}) != text for text in texts)

    def in_release(self, is_older_than: Callable[[str], bool]) -> "CaseSpec | None":
        """The case as one release runs it, or None if it did not exist yet."""
        if self.since is not None and is_older_than(self.since):
            return None
        case = next((older for version, older in self.before if is_older_than(version)), self)
        return dataclasses.replace(case, seeds=self.seeds, criteria=self.criteria, since=None, before=())


@dataclass(frozen=True, kw_only=True)
class Setup:
    """How to build a release's private environment."""

    commands: tuple[tuple[str, ...], ...]
    inherit: bool = False  # whether the environment also sees the packages of the Python that it is made from
    in_job: bool = False
    timeout_min: float = 60.0
    variables: Mapping[str, str] = field(default_factory=dict)
    resources: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Suite:
    path: Path
    text: str  # as it was read, for a detached check
    cases: Mapping[str, CaseSpec]
    python: str | None = None  # None: the one that runs rlrun
    setup: Setup | None = None
    imports: tuple[str, ...] | None = None  # None: the repository's own packages
    overlay: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    reference: str | None = None
    canary_above: int = 20  # jobs in one submission to Slurm
    filmed_seeds: int | None = None  # of each train case; None for all that screen it
