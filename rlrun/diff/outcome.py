"""What one run left, and two runs set side by side."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from rlrun.diff.compare import Difference, Rule, events_of, first_difference, pair_streams
from rlrun.diff.distance import ROUNDING, error
from rlrun.diff.recording import OF_OPTIMISERS, Event, Limits, Recording
from rlrun.diff.search import Effect
from rlrun.diff.watcher import Run

_MORE_UPDATES, _MORE_STEPS = 6, 200  # enough to tell a kink from a difference, and a repeat from chance


@dataclass(frozen=True)
class Outcome:
    run: Run
    label: str  # of its commit
    recording: Recording  # up to the run's limits
    finished: bool = False  # the script came to its own end before those
    trouble: str | None = None  # how it crashed or hung before those
    crashed_at: str | None = None  # a file and a line
    log: str = ""  # the command that shows its output
    coverage: Mapping[tuple[str, int], int] = field(default_factory=dict)


@dataclass(frozen=True)
class Contrast:
    old: Outcome
    new: Outcome
    rule: Rule

    @property
    def only_new_crashed(self) -> bool:
        return bool(self.new.trouble and not self.old.trouble)

    @cached_property
    def difference(self) -> Difference | None:
        ended = self.old.finished, self.new.finished or self.only_new_crashed
        return first_difference(self.old.recording, self.new.recording, self.rule, ended)

    @property
    def _found(self) -> Difference:
        assert self.difference
        return self.difference

    @property
    def events(self) -> tuple[Event | None, Event | None]:
        """The two that differ."""
        old, new = self._found.old, self._found.new
        return None if old is None else self.old.recording[old], None if new is None else self.new.recording[new]

    @property
    def stage(self) -> int:
        return next(it.stage for it in self.events if it)

    @property
    def moment(self) -> tuple[int, int]:
        """The steps and the updates that were made before the difference, or with it."""
        recording = (self.new if self._found.old is None else self.old).recording
        return int(recording.steps_at[self._found.position]), int(recording.updates_at[self._found.position])

    def just_past(self, limits: Limits) -> Limits:
        """How far a run has to go to show the difference again."""
        steps, updates = self.moment
        if self.stage in OF_OPTIMISERS or None in self.events:
            return Limits(min(limits.updates, updates + _MORE_UPDATES), limits.steps)
        return Limits(limits.updates, min(limits.steps, steps + _MORE_STEPS))

    def coverages(self) -> list[dict[tuple[str, int], int]]:
        """Of both runs, up to the difference."""
        found = self._found
        ends = [found.position if it is None else it for it in (found.old, found.new)]
        sides = zip((self.old, self.new), ends, strict=True)
        return [{line: at for line, at in it.coverage.items() if at <= end} for it, end in sides]

    def effect(self, undone: Outcome) -> Effect:
        """What became of the difference in a run of the new code with some edits undone."""
        found, earlier = self._found, Contrast(self.old, undone, self.rule).difference
        partners = dict(pair_streams(self.old.recording, undone.recording))
        events = events_of(undone.recording, partners.get(found.streams[0]) if found.streams[0] else found.streams[1])
        value = undone.recording[events[found.place]] if found.place < len(events) else None
        crashes_anew = value is None and undone.trouble not in (None, self.new.trouble)
        if crashes_anew or (earlier and earlier.position < found.position):
            return "spoiled"
        old, new = self.events
        near = min(error(old, new), 1.0) / 10
        if error(new, value) <= near:
            return "stays"
        return "goes" if error(old, value) <= min(near, ROUNDING) else "moves"
