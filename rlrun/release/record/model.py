"""What a release check measured and concluded, as plain data. `store.py` keeps it in `releases/`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from rlrun.diff.result import CaseDiff
from rlrun.probes.result import ProbeResult, ProbeVerdict
from rlrun.release.record.bench_table import BenchTable

CaseVerdict = Literal[
    "new",
    "identical",
    "pass",
    "improved",
    "inconclusive",
    "regressed",
    "failed",
    "removed",
    "incomplete",
    "not_comparable",
]
TimeVerdict = Literal["same", "faster", "slower", "inconclusive", "not_comparable"]
ReleaseVerdict = Literal["pass", "fail", "incomplete"]
Side = Literal["baseline", "reference"]  # the older releases that a case is compared with
Curve = list[tuple[float, float]]  # (step, value), by rising step
Band = list[tuple[float, float, float]]  # the lowest seed, the mean and the highest, in each part of a log

CURVE_POINTS = 40
SUITE_PREFIX = "suite."  # of the settings that the suite decides, and not the code
NO_BASELINE = "No recorded version is below"  # how the note begins where there are records, and none was chosen
NOT_STARTED = "It was not started, since the case's first runs gave no score."  # the `error` of such a trial


@dataclass(frozen=True, kw_only=True)
class Revision:
    """Enough to run a release again: its snapshot or, when that is gone and the tree was clean, its commit."""

    tag: str
    commit: str | None = None
    dirty: bool = False
    snapshot: str | None = None


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One run of one case. `failed` is the code's fault (crash, NaN, stopped short); `lost` gave no answer."""

    index: int  # the seed is derived from this and the case's name
    seed: int | None = None  # None for a script that takes none
    status: Literal["finished", "failed", "lost"] = "finished"
    score: float | None = None  # finite if finished, else None
    more_scores: dict[str, float] = field(default_factory=dict)
    more_errors: dict[str, str] = field(default_factory=dict)  # why a finished run lacks a further score
    seconds: float | None = None
    final_step: float | None = None
    fingerprint: str | None = None  # of the final weights or, for a script, of every value that it reported
    error: str | None = None  # the cause, and for a lost trial the fix
    warning: str | None = None  # about its score
    traceback: str | None = None  # the last line of one that ended its output, although it exited with 0
    crashes: list[str] = field(default_factory=list)  # the causes of earlier attempts at this run
    machine: str | None = None  # CPU and GPU model; times are compared only where these are equal
    batched: int = 1  # how many seeds shared its process when it was timed; times are compared only at an equal number
    compiled: bool = False  # a train case's run, whose `seconds` hold no start-up or warm-up
    curve: Curve = field(default_factory=list)  # see `thinned`
    # By name, the means of equal parts of its log. Where there is only one, it is that of the last quarter.
    metrics: dict[str, list[float]] = field(default_factory=dict)
    not_finite: list[str] = field(default_factory=list)  # the metrics whose last value is NaN or infinite
    folder: str | None = None  # relative to `runs_home()`; absent in a fresh clone
    videos: list[str] = field(default_factory=list)  # relative to `runs_home()`


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """How the suite wants a case judged. Today's criteria judge both releases."""

    floor: float | None = None  # a ceiling where lower is better
    tolerance: float = 0.2
    random: float | None = None
    scale: float | None = None  # what a drop is a share of, instead of the baseline's distance from `random`
    lower_is_better: bool = False
    max_confirm_seeds: int = 40
    expected_step: float | None = None  # set: a run may end anywhere from this step on


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """What a case ran under. Mappings are flat, with dotted keys."""

    # Environment, budget and way of scoring. Releases that differ here are not comparable.
    task: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # without those that vary by run: seed, run_dir, logger
    derived: dict[str, Any] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    hardware: dict[str, Any] = field(default_factory=dict)
    watched: dict[str, str] = field(default_factory=dict)  # path -> text


@dataclass(frozen=True, kw_only=True)
class Change:
    kind: Literal["task", "setting", "derived", "package", "hardware", "file"]
    name: str
    old: Any = None  # None: absent
    new: Any = None
    diff: str | None = None  # a unified diff, for a file, in place of `old` and `new`


@dataclass(frozen=True, kw_only=True)
class Divergence:
    """Where two runs of one seed first differ."""

    step: float
    metric: str
    exact: bool  # False: only the thinned curves were at hand, so it is at this step or before


@dataclass(frozen=True, kw_only=True)
class Shift:
    """A logged metric that settles at another value than in the baseline."""

    metric: str
    old: float  # the means over seeds of the log's last quarter
    new: float
    p: float  # corrected over all of the case's metrics
    old_band: Band = field(default_factory=list)  # only the clearest few shifts have these
    new_band: Band = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Timing:
    verdict: TimeVerdict = "not_comparable"
    old_seconds: float | None = None  # medians; of the interleaved runs, if there were any
    new_seconds: float | None = None
    change: float | None = None  # +0.3: takes 30% longer
    min_seconds: float = 1.0  # a smaller change could be noise in starting up, and does not count
    old_in_turn: list[Trial] = field(default_factory=list)  # the interleaved runs, under their stored names
    new_in_turn: list[Trial] = field(default_factory=list)
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One case against one older release."""

    against: str  # its tag
    verdict: CaseVerdict
    reason: str = ""  # whole sentences
    old_scores: list[float | None] = field(default_factory=list)  # None for a seed that crashed
    old_trials: list[Trial] = field(default_factory=list)  # behind `old_scores`, where no stored record has them
    old_mean: float | None = None  # these five are of the seeds that decided: screening, fresh or both
    new_mean: float | None = None
    drop: float | None = None  # a share; +0.2 is 20% worse, whichever direction is better
    bound: float | None = None  # the largest drop that is still possible, at 95% or more
    p: float | None = None
    old_fresh: list[Trial] = field(default_factory=list)  # the new release's are `CaseResult.fresh`
    old_replayed: list[Trial] = field(default_factory=list)  # its recorded seeds, run again today
    outside: bool = False  # the drop comes from outside the repository; the five figures are then against the record
    final_steps: tuple[float, float] | None = None  # the old runs' and the new, if they differ
    parting: Divergence | None = None
    diff: CaseDiff | None = None  # of a case that regressed
    changes: list[Change] = field(default_factory=list)
    timing: Timing = Timing()
    old_probes: dict[str, ProbeVerdict] = field(default_factory=dict)  # of a probe case, in place of any figures


@dataclass(frozen=True, kw_only=True)
class MoreScore:
    """A further score of a case. Its values are in the case's trials: see `views.py`."""

    source: dict[str, Any] = field(default_factory=dict)  # its file, key, pattern and `last`; empty before it existed
    criteria: Criteria = Criteria()
    built_in: bool = False  # a train case's mean training return, which has the criteria and the scale of the case
    verdict: CaseVerdict = "new"
    reason: str = ""
    baseline: Comparison | None = None
    reference: Comparison | None = None


@dataclass(frozen=True, kw_only=True)
class CaseResult:
    """One case of one release. A check fills in the fields above `fresh`, and `decision.judge` the rest."""

    code: Revision  # differs between cases only in a record that `--only` has added to
    criteria: Criteria = Criteria()
    conditions: Conditions = Conditions()
    trials: list[Trial] = field(default_factory=list)  # the screening seeds; none for a removed case
    probes: dict[str, ProbeResult] = field(default_factory=dict)  # what a probe case has in place of trials
    known_failures: list[str] = field(default_factory=list)  # the probes that fail nothing
    more_scores: dict[str, MoreScore] = field(default_factory=dict)
    fresh: list[Trial] = field(default_factory=list)  # the confirming seeds
    verdict: CaseVerdict = "new"
    time_verdict: TimeVerdict = "not_comparable"
    reason: str = ""  # whole sentences: why these verdicts, with any fix
    baseline: Comparison | None = None
    reference: Comparison | None = None
    shifts: list[Shift] | None = None  # the clearest first; None: the metrics could not be tested
    appeared: list[str] = field(default_factory=list)  # the metrics that only this release logs
    vanished: list[str] = field(default_factory=list)  # those that only the baseline does
    not_finite: list[str] = field(default_factory=list)  # those that end as NaN or infinite in this release alone

    @property
    def ran(self) -> bool:
        return bool(self.trials or self.probes)

    @property
    def scores(self) -> list[float | None]:
        return [trial.score for trial in self.trials]

    @property
    def seconds(self) -> list[float | None]:
        return [trial.seconds for trial in self.trials]

    def regressed_since(self, older: Side) -> bool:
        """Whether any score did, through a change in the repository."""
        comparisons = [getattr(it, older) for it in (self, *self.more_scores.values())]
        return any(it and it.verdict == "regressed" and not it.outside for it in comparisons)

    @property
    def fails(self) -> bool:
        return self.verdict in ("regressed", "failed") or self.time_verdict == "slower"

    @property
    def cleared(self) -> bool:
        return self.verdict in ("identical", "pass", "improved")

    @property
    def unsettled(self) -> bool:
        """Whether some question about it has no answer, although nothing fails it."""
        scores: list[CaseResult | MoreScore] = [self, *self.more_scores.values()]
        return not self.fails and (
            any(it.verdict in ("inconclusive", "not_comparable", "incomplete") for it in scores)
            or self.time_verdict == "inconclusive"
            or any(it.reference and it.reference.verdict in ("inconclusive", "not_comparable") for it in scores)
            or any(trial.traceback for trial in self.trials)
        )

    @property
    def retried(self) -> list[Trial]:
        """Its runs that crashed, and were then tried again."""
        timed = [trial for it in (self.baseline, self.reference) if it for trial in it.timing.new_in_turn]
        return [trial for trial in (*self.trials, *self.fresh, *timed) if trial.crashes]


@dataclass(frozen=True, kw_only=True)
class Pooled:
    """The test for a drop that many cases share and none shows alone."""

    against: str
    verdict: Literal["pass", "regressed", "incomplete"]
    cases: list[str]
    drop: float
    p: float
    outside: bool = False
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Commit:
    id: str
    subject: str


@dataclass(frozen=True, kw_only=True)
class Record:
    tag: str
    commit: str | None = None
    dirty: bool = False
    code_hash: str | None = None  # of the files that can change a run: not the suite, the documents or the workflows
    suite: str | None = None
    created: str | None = None  # ISO 8601, UTC
    baseline: str | None = None
    reference: str | None = None
    budget: int | None = None  # the most runs that the check was allowed beyond the screening seeds
    verdict: ReleaseVerdict = "incomplete"
    pooled: Pooled | None = None  # None: fewer than three cases differ from the baseline
    pooled_reference: Pooled | None = None
    partial: bool = False  # some case of the suite has not been run on this code
    unchecked: list[str] = field(default_factory=list)  # those cases: absent here, or kept from other code
    notes: list[str] = field(default_factory=list)  # whole sentences, shown with the verdict
    commits: list[Commit] = field(default_factory=list)  # since the baseline, newest first; the first 50
    commit_count: int = 0
    bench: BenchTable | None = None  # shown with the verdict, and no part of it
    cases: dict[str, CaseResult] = field(default_factory=dict)

    @property
    def lacks_baseline(self) -> bool:
        """Whether it was compared with nothing, although it is not the first release."""
        return self.baseline is None and any(note.startswith(NO_BASELINE) for note in self.notes)


def suite_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name.startswith(SUITE_PREFIX)}


def finished_scores(trials: Iterable[Trial]) -> list[float]:
    return [trial.score for trial in trials if trial.score is not None]


def thinned(curve: Sequence[tuple[float, float]]) -> Curve:
    """At most `CURVE_POINTS` evenly spaced points of `curve`, with both ends, to six digits."""
    last = len(curve) - 1
    kept = sorted({round(i * last / (CURVE_POINTS - 1)) for i in range(CURVE_POINTS)}) if curve else []
    return [(curve[i][0], float(f"{curve[i][1]:.6g}")) for i in kept]
