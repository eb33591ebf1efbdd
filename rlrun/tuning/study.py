"""A search's trials, and the folder that keeps them.

The whole study is one JSON file that is replaced in one step, by the one process that holds the folder's lock. That
works on a network file system, where SQLite does not.
"""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from rlrun import stats
from rlrun.errors import UsageError
from rlrun.release.record.model import Curve
from rlrun.runs.files import DamagedError, read_if_present, write_text
from rlrun.runs.folder import RunFolder
from rlrun.runs.home import ignore_home
from rlrun.runs.locks import LockedError, exclusive, is_locked
from rlrun.runs.stored import from_stored
from rlrun.tuning.space import Point

FORMAT = 1

State = Literal["running", "finished", "pruned", "failed"]


@dataclass(kw_only=True)
class Trial:
    """One point of the space, on each of the search's seeds."""

    number: int  # from 1
    point: Point
    state: State = "running"
    budget: int = 0
    unit: str = "frame"  # of the budget and of the curve's steps
    scores: list[float] = field(default_factory=list)  # of each seed, once all have finished
    curve: Curve = field(default_factory=list)  # the mean evaluation over seeds, once it is finished or pruned
    cause: str = ""  # why it failed

    @property
    def score(self) -> float:
        """Of a finished trial."""
        return stats.mean(self.scores)


@dataclass(kw_only=True)
class Study:
    search: dict[str, str]  # what has to stay the same for its trials to be comparable
    seed: int  # the sampler's, and the first of each trial
    seeds: int
    snapshot: str  # the id of the code that every trial runs
    version: dict[str, Any]  # and its `CodeVersion`
    trials: list[Trial] = field(default_factory=list)

    @property
    def search_seeds(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    def fresh_seeds(self, count: int) -> range:
        return range(self.search_seeds.stop, self.search_seeds.stop + count)

    def having(self, *states: State) -> list[Trial]:
        return [trial for trial in self.trials if trial.state in states]

    def changes_in(self, other: "Study") -> list[str]:
        """One line for each way in which `other` is another search."""
        old, new = ({"--seeds": str(it.seeds), "seed": str(it.seed), **it.search} for it in (self, other))
        changed = [key for key in old | new if old.get(key) != new.get(key)]
        return [f"{key}: {old.get(key, 'not given')} -> {new.get(key, 'not given')}" for key in changed]


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.study_file = path / "study.json"
        self.table_file = path / "trials.csv"
        self.config_dir = path / "config"
        self.best_file = self.config_dir / "tuned" / "best.yaml"
        self._lock_file = path / ".study.lock"

    def trial(self, number: int) -> Path:
        return self.path / "trials" / f"{number:04d}"

    def final(self, number: int) -> Path:
        """Where a trial's settings run on fresh seeds."""
        return self.path / "final" / f"{number:04d}"

    def load(self) -> Study | None:
        try:
            stored = read_if_present(self.study_file, FORMAT)
            if stored is None:
                return None
            return from_stored(Study, stored, self.study_file, trials=list(map(self._trial, stored["trials"])))
        except (KeyError, TypeError, ValueError, AttributeError, DamagedError):
            raise DamagedError(f"{self.study_file} is damaged. Restore it, or choose another run_dir.") from None

    def _trial(self, stored: Mapping[str, Any]) -> Trial:
        curve = [(float(step), float(value)) for step, value in stored["curve"]]
        return from_stored(Trial, stored, self.study_file, curve=curve, scores=list(map(float, stored["scores"])))

    def save(self, study: Study) -> None:
        try:
            write_text(self.study_file, json.dumps({"format": FORMAT, **dataclasses.asdict(study)}) + "\n")
        except OSError as error:
            raise UsageError(f"Cannot write {self.study_file}: {error.strerror}.") from None

    def require_unused(self) -> None:
        """Refuse a folder in which a new search would overwrite something, or take other runs for its own."""
        runs = (self.trial(0).parent, self.final(0).parent, RunFolder(self.path).manifest_file)
        for path in (*runs, self.table_file, self.best_file):
            if path.exists():
                raise UsageError(f"{path} is already there, and belongs to no search. Choose another run_dir.")

    def require_idle(self) -> None:
        if self.path.is_dir() and is_locked(self._lock_file):
            raise self.busy()

    def busy(self) -> UsageError:
        return UsageError(f"Another `rlrun tune` is using {self.path}. Wait for it, or choose another run_dir.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and be its only writer. The lock dies with the process, even on `kill -9`."""
        ignore_home(self.path)
        with ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(exclusive(self._lock_file, seconds=0.5))  # `require_idle` holds it for an instant
            except LockedError:
                raise self.busy() from None
            except OSError as error:
                raise UsageError(f"Cannot write to {self.path}: {error.strerror}. Choose another run_dir.") from None
            yield
