"""Time the benchmarks of one commit, or of two that take turns, and make the table."""

import contextlib
import dataclasses
import fnmatch
import logging
import math
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from rlrun.bench import judging
from rlrun.bench.process import TIMEOUT_SECONDS, Process, Side, StartError
from rlrun.errors import UsageError, unknown
from rlrun.release.record.bench_table import BenchRow, BenchTable, Figures, Verdict
from rlrun.runs.provenance import hardware

log = logging.getLogger(__name__)

NEW, OLD = 0, 1
_TURNS = 3  # of each commit, in one pair of processes


def matches(name: str, patterns: Sequence[str]) -> bool:
    """A pattern is text that the name holds, with `*` for anything. Several may be joined by " or "."""
    parts = [
        re.sub(r"\b(test|bench)_", "", part.strip().lower()).replace(".py::", "/").replace("[", "[[]")
        for pattern in patterns
        for part in pattern.split(" or ")
    ]
    return not parts or any(fnmatch.fnmatchcase(name.lower(), f"*{part}*") for part in parts)


class Timer:
    """Each call of `measure` starts a fresh process for each side."""

    def __init__(self, sides: Sequence[Side], timeout: float = TIMEOUT_SECONDS) -> None:
        self._sides, self._timeout = list(sides), timeout
        self._order = random.Random()
        self._started: list[Process] = []
        self.turns: list[dict[str, list[dict[str, Any]]]] = [defaultdict(list) for _ in sides]
        self.errors: list[dict[str, str]] = [{} for _ in sides]
        self.names: list[list[str]] = []
        self.broken: list[dict[str, str]] = []
        self._rounds = 0

    def __enter__(self) -> "Timer":
        try:
            listings = [self._first_listing(side) for side in range(len(self._sides))]
        except BaseException:
            self.__exit__()
            raise
        self.names, self.broken = [names for names, _ in listings], [broken for _, broken in listings]
        return self

    def _first_listing(self, side: int) -> tuple[list[str], dict[str, str]]:
        try:
            return self._processes()[side].listing()
        except StartError as error:
            if side == NEW:
                raise
            log.warning("%s", error)  # the change that mends it must not fail
            self._sides[side] = dataclasses.replace(self._sides[side], targets=())
            self._started[side] = Process(self._sides[side])
            return [], {}

    def __exit__(self, *_: object) -> None:
        while self._started:
            self._started.pop().close(patience=0)

    def _processes(self) -> list[Process]:
        if not self._started:  # in a random order, like all that follows
            order = self._order.sample(range(len(self._sides)), len(self._sides))
            started = {side: Process(self._sides[side], self._timeout) for side in order}
            self._started = [started[side] for side in sorted(started)]
        return self._started

    @contextlib.contextmanager
    def _fresh(self) -> Iterator[list[Process]]:
        for process in (processes := self._processes()):
            process.listing()  # neither is timed while the other still starts
        yield processes
        while self._started:
            self._started.pop().close()

    def measure(self, names: Sequence[str]) -> dict[str, float]:
        """The sample of each benchmark that both sides ran."""
        samples = {}
        self._rounds += 1
        log.info("Round %d: timing %d benchmark%s.", self._rounds, len(names), "s" * (len(names) != 1))
        with self._fresh() as processes:
            for name in names:
                best = self._take_turns(name, processes)
                if len(best) == 2:
                    samples[name] = math.log(best[NEW] / best[OLD])
        return samples

    def _take_turns(self, name: str, processes: Sequence[Process]) -> dict[int, float]:
        """Each side's lowest median of a turn: noise only ever adds time."""
        sides = [side for side, own in enumerate(self.names) if name in own and name not in self.errors[side]]
        self._order.shuffle(sides)
        for side in sides:  # both set up at once, and that turn does not count
            processes[side].ask(name)
        sides = [side for side in sides if self._answer(name, side, processes[side])]
        best: dict[int, float] = {}
        for _ in range(_TURNS):
            for side in list(sides):
                processes[side].ask(name)
                if turn := self._answer(name, side, processes[side]):
                    self.turns[side][name].append(turn)
                    best[side] = min(best.get(side, math.inf), max(turn["median"], 1e-12))
                else:
                    sides.remove(side)
            sides.reverse()
        return {side: best[side] for side in sides}

    def _answer(self, name: str, side: int, process: Process) -> dict[str, Any]:
        if "error" in (answer := process.answer()):
            self.errors[side][name] = answer["error"]
            return {}
        return answer

    def figures(self, side: int, name: str) -> Figures | None:
        if side >= len(self._sides) or not (turns := self.turns[side].get(name)):
            return None
        mean = sum(turn["mean"] * turn["rounds"] for turn in turns) / sum(turn["rounds"] for turn in turns)
        figures = max(turn["max"] for turn in turns), mean, 1 / max(mean, 1e-12)
        longest, mean, ops = (float(f"{value:.5g}") for value in figures)
        return Figures(max=longest, mean=mean, ops=ops)

    def error(self, side: int, name: str) -> str | None:
        """Its own, or that of the file that it was in."""
        if side >= len(self._sides):
            return None
        files = (cause for file, cause in self.broken[side].items() if f"{name}/".startswith(f"{file}/"))
        return self.errors[side].get(name) or next(files, None)


def run_benchmarks(
    new: Side, old: Side | None, patterns: Sequence[str] = (), device: str = "cpu", timeout: float = TIMEOUT_SECONDS
) -> BenchTable:
    with Timer([new, old] if old else [new], timeout) as timer:
        known = dict.fromkeys(name for names in timer.names for name in names)
        names = [name for name in known if matches(name, patterns)]
        # What a file that cannot be imported holds is not known, so no pattern rules it out.
        unread = [file for file in timer.broken[NEW] if not any(name.startswith(f"{file}/") for name in known)]
        if not (names or unread):
            if not known:
                raise UsageError(
                    "There are no benchmarks here: no test takes the `benchmark` fixture, or all are skipped."
                )
            raise UsageError(f"No benchmark matches -k. {str(unknown('name', patterns[0], known)).partition('. ')[2]}")
        if old and any(name in timer.names[NEW] and name in timer.names[OLD] for name in names):
            findings = judging.compare_speeds(names, timer.measure)
        else:
            findings = {}
            timer.measure(names)
        rows = {name: _row(timer, name, findings.get(name)) for name in [*names, *unread]}
    if skipped := [name for name, row in rows.items() if row is None]:
        log.warning("Skipped, or never called `benchmark`: %s", ", ".join(skipped))
    return BenchTable(
        commit=new.commit,
        against=old.name if old else None,
        against_commit=old.commit if old else None,
        device=device,
        machine=hardware()["cpu"],
        benchmarks={name: row for name, row in rows.items() if row},
    )


def _row(timer: Timer, name: str, finding: judging.SpeedChange | None) -> BenchRow | None:
    """None for a benchmark that skipped itself on every side."""
    new, old = timer.figures(NEW, name), timer.figures(OLD, name)
    error, old_error = timer.error(NEW, name), timer.error(OLD, name)
    if finding and not error:
        change, low, high = (None if it is None else round(it, 4) for it in (finding.change, finding.low, finding.high))
        measured = {"change": change, "low": low, "high": high}
        return BenchRow(verdict=finding.verdict, new=new, old=old, pairs=finding.pairs, old_error=old_error, **measured)  # type: ignore[arg-type]
    if not (new or old or error or old_error):
        return None
    verdict: Verdict = "crashed" if error else "new" if new else "removed"
    return BenchRow(verdict=verdict, new=new, old=old, error=error, old_error=old_error)
