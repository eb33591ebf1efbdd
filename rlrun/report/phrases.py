"""A record's figures as plain text, so that the terminal, Markdown, JUnit and the site say the same thing."""

import json
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rlrun.release.record import Case, Change, Comparison, Record, finished_scores

Tone = Literal["bad", "unsure", "good", "plain"]

# The order in which verdicts are listed: what needs attention comes first.
TONES: dict[str, Tone] = {
    "fail": "bad",
    "failed": "bad",
    "regressed": "bad",
    "slower": "bad",
    "incomplete": "unsure",
    "inconclusive": "unsure",
    "not_comparable": "unsure",
    "improved": "good",
    "faster": "good",
    "pass": "good",
    "identical": "good",
    "same": "plain",
    "new": "plain",
    "removed": "plain",
}
LEGEND = (
    "Scores are the mean ± the standard deviation over seeds; 5+10 seeds means that 10 fresh ones decided. "
    "Change is positive when the score got better, as a share of the case's scale. "
    "At worst is the largest drop that is still possible, at 95%."
)
_LONGEST_VALUE = 100  # characters of a changed setting
_KINDS = {"task": "task", "setting": "setting", "derived": "derived setting", "package": "package"}


def printable(text: str) -> str:
    """`text` with control characters, which could steer a terminal or break XML, spelled out. Lines and tabs stay."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value + 0:.3g}"


def percent(share: float | None) -> str:
    if share is None:
        return ""
    return f"{share:+,.1%}" if round(share, 3) else "0.0%"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 600:
        return f"{seconds:.1f} s" if seconds < 100 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _score(mean: float | None, scores: Sequence[float]) -> str:
    if mean is None and scores:
        mean = statistics.mean(scores)
    return f"{number(mean)} ± {number(statistics.stdev(scores))}" if len(scores) > 1 else number(mean)


def deciding_scores(case: Case) -> tuple[list[float], list[float]]:
    """The baseline's scores and the release's, from the seeds that decided: the fresh ones if there were any."""
    old = case.baseline
    new = finished_scores(case.fresh if old and (old.old_fresh or old.outside) else []) or finished_scores(case.trials)
    if old is None:
        return [], new
    recorded = [score for score in old.old_scores if score is not None]
    return (recorded if old.outside else finished_scores(old.old_fresh) or recorded), new


def median_seconds(case: Case) -> float | None:
    if case.baseline and case.baseline.timing.new_seconds is not None:
        return case.baseline.timing.new_seconds
    times = [seconds for seconds in case.seconds if seconds is not None]
    return statistics.median(times) if times else None


def ordered(record: Record) -> list[tuple[str, Case]]:
    """The cases, the worst verdict first, and otherwise in the suite's order."""
    rank = list(TONES)

    def urgency(item: tuple[str, Case]) -> int:
        case = item[1]
        return min(rank.index(case.verdict), rank.index("slower") if case.fails else len(rank))

    return sorted(record.cases.items(), key=urgency)


@dataclass(frozen=True)
class Column:
    title: str
    kind: Literal["name", "verdict", "figure"]
    cells: list[str]


def table(record: Record) -> list[Column]:
    """The verdict table, a cell for each of `ordered(record)`. A column that would be empty is left out."""
    rows = [_cells(name, case) for name, case in ordered(record)]
    old, new = record.baseline or "", record.tag
    titles = ["Case", "Verdict", "Seeds", old, new, "Change", "At worst", f"Time {old}", f"Time {new}", "Time verdict"]
    kinds: dict[int, Literal["name", "verdict"]] = {0: "name", 1: "verdict", len(titles) - 1: "verdict"}
    columns = [Column(title, kinds.get(i, "figure"), [row[i] for row in rows]) for i, title in enumerate(titles)]
    return [column for column in columns if any(column.cells)]


def _cells(name: str, case: Case) -> list[str]:
    old = case.baseline or Comparison(against="", verdict="new")
    old_scores, new_scores = deciding_scores(case)
    return [
        name,
        case.verdict,
        "+".join(str(len(trials)) for trials in (case.trials, case.fresh) if trials),
        _score(old.old_mean, old_scores),
        _score(old.new_mean, new_scores),
        percent(None if old.drop is None else -old.drop),
        percent(None if old.bound is None else -old.bound),
        duration(old.timing.old_seconds),
        duration(median_seconds(case)),
        case.time_verdict if case.baseline and case.trials else "",
    ]


def title(record: Record) -> str:
    return record.tag + (f" against {record.baseline}" if record.baseline else "")


def tally(record: Record) -> Counter[str]:
    """How many cases have each verdict, the worst first. A slower case is counted under its score's verdict too."""
    verdicts: list[str] = [case.verdict for case in record.cases.values()]
    verdicts += [case.time_verdict for case in record.cases.values() if case.time_verdict == "slower"]
    return Counter(sorted(verdicts, key=list(TONES).index))


def tally_text(record: Record) -> str:
    counts = ", ".join(f"{count} {verdict}" for verdict, count in tally(record).items())
    return counted(len(record.cases), "case") + (f": {counts}" if counts else "")


def origin(record: Record) -> list[str]:
    """Short facts about what was checked."""
    facts = [
        record.commit and f"commit {record.commit[:7]}",
        record.dirty and "uncommitted changes",
        record.suite and f"suite {record.suite}",
        record.reference and f"reference {record.reference}",
        record.created and f"checked {record.created[:10]}",
    ]
    return [fact for fact in facts if isinstance(fact, str) and fact]


def remarks(record: Record) -> list[str]:
    """Sentences about the release as a whole."""
    said = [pooled.reason for pooled in (record.pooled, record.pooled_reference) if pooled and pooled.reason]
    if record.partial:
        said.insert(0, f"This record is partial. Not checked on this code: {', '.join(record.unchecked) or 'unknown'}.")
    return said + record.notes


def explanation(case: Case) -> list[str]:
    """Sentences about one case: why its verdicts, how its seeds failed, and where its runs part from the baseline's."""
    said = [case.reason]
    if (old := case.reference) and old.reason not in case.reason:
        said.append(f"Against the reference {old.against}: {old.verdict}. {old.reason}")
    errors = dict.fromkeys(trial.error for trial in (*case.trials, *case.fresh) if trial.error)
    said += [f"A seed ended with: {error}" for error in errors if error not in case.reason][:3]
    if case.baseline and (parting := case.baseline.parting):
        when = "at" if parting.exact else "at or before"
        said.append(f"The releases first differ {when} step {parting.step:,.12g}, in {parting.metric}.")
    return [sentence for sentence in said if sentence]


def changes(record: Record) -> tuple[list[Change], dict[str, list[Change]]]:
    """What changed since the baseline in every compared case, and what else changed in each."""
    each = {name: case.baseline.changes for name, case in record.cases.items() if case.baseline and case.trials}
    first = next(iter(each.values()), [])
    shared = [change for change in first if all(change in others for others in each.values())]
    return shared, {name: [change for change in own if change not in shared] for name, own in each.items()}


def change_text(change: Change) -> str:
    if change.kind == "file":
        return f"file {change.name}"
    return f"{_KINDS.get(change.kind, change.kind)} {change.name}: {_value(change.old)} -> {_value(change.new)}"


def _value(value: Any) -> str:
    text = "absent" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


def commit_lines(record: Record, most: int) -> list[str]:
    lines = [f"{commit.id[:7]} {commit.subject}" for commit in record.commits[:most]]
    left = max(record.commit_count, len(record.commits)) - len(lines)
    return lines + [f"... and {left:,} more"] * (left > 0)


def first_lines(lines: Iterable[str], most: int) -> list[str]:
    every = list(lines)
    return every if len(every) <= most + 1 else [*every[:most], f"... and {len(every) - most:,} more"]
