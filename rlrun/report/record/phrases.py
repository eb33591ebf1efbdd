"""A record's figures as plain text, so that the terminal, Markdown, JUnit and the site say the same thing."""

import json
import math
import re
import shlex
import statistics
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from rlrun import stats
from rlrun.diff.result import CaseDiff
from rlrun.release.record.model import NOT_STARTED, CaseResult, Change, Comparison, Record, Shift, finished_scores
from rlrun.release.record.views import case_by
from rlrun.release.scores.logs.series import some_of
from rlrun.release.scores.scoring import MAX_VALUES
from rlrun.release.verdict.probes import KNOWN_FAILURE, probe_label
from rlrun.release.verdict.rules import percent, sentences
from rlrun.report.diff import evidence_lines
from rlrun.report.formatting import TONES, Column, Tone, command_text, counted, duration, first_lines, number
from rlrun.runs.metrics import AXES

METRICS_TITLE = "Logged metrics that changed"
_LEGEND = (
    "Scores are the mean ± the standard deviation over seeds; 5+10 seeds means that 10 fresh ones were added. "
    "Change is positive when the score got better. 100% is the case's `scale` if it has one, and otherwise the "
    "baseline's distance from a random policy's score, or from 0 if that is unknown. "
    "At worst is the worst change that the scores still allow, with at least 95% confidence."
)
_MORE_LEGEND = " A case's row has the figures of its main score, and the worst verdict of all its scores."
_LATER = "The cause of the drop may come later: run `rlrun diff` with more --updates and --steps."
_AFTER_DIFF = {"identical": _LATER, "rounding": _LATER, "different": "Later differences are not shown."}
_LONGEST_VALUE = 100  # characters of a changed setting


def _score(scores: Sequence[float]) -> str:
    """The mean and the standard deviation, to three digits of the larger."""
    if len(scores) < 2:
        return number(scores[0] if scores else None)
    mean, std = statistics.mean(scores), statistics.stdev(scores)
    if not 1e-3 <= (size := max(abs(mean), std)) < 1e9:
        return f"{number(mean)} ± {number(std)}"
    decimals = max(0, 2 - math.floor(math.log10(size)))
    return f"{mean:z,.{decimals}f} ± {std:,.{decimals}f}"


def deciding_scores(case: CaseResult) -> tuple[list[float], list[float]]:
    """The baseline's scores and the release's, of the seeds that the comparison rests on: screening, fresh or both."""

    def nearest(mean: float | None, screening: list[float], fresh: list[float]) -> list[float]:
        if mean is None or not (screening and fresh):
            return fresh or screening
        # A test that was settled early leaves out the fresh seeds that ran for another.
        firsts = [fresh[:count] for count in range(len(fresh), 1, -1)]
        candidates = [screening, *firsts, *(screening + it for it in firsts)]
        return min(candidates, key=lambda scores: abs(stats.mean(scores) - mean))

    old = comparison(case)
    recorded = [score for score in old.old_scores if score is not None]
    return (
        nearest(old.old_mean, recorded, finished_scores(old.old_fresh)),
        nearest(old.new_mean, finished_scores(case.trials), finished_scores(case.fresh)),
    )


def comparison(case: CaseResult) -> Comparison:
    """The comparison with the baseline, or an empty one."""
    return case.baseline or Comparison(against="", verdict="new")


def verdicts(case: CaseResult) -> str:
    return case.verdict + (f", {case.time_verdict}" if case.time_verdict in ("slower", "faster") else "")


def needs_attention(case: CaseResult) -> bool:
    return case.fails or case.unsettled or bool(case.retried)


def tone(record: Record) -> Tone:
    """Green only if nothing is left to look at."""
    return "unsure" if record.verdict == "pass" and reservations(record) else TONES[record.verdict]


def reservations(record: Record) -> str:
    """What a verdict's one word leaves out, such as "2 cases unsettled"."""
    counts = {
        "unsettled": sum(case.unsettled for case in record.cases.values()),
        "run again after a crash": sum(bool(case.retried) and not case.fails for case in record.cases.values()),
        "unchecked": len(record.unchecked),
    }
    parts = [f"{counted(count, 'case')} {what}" for what, count in counts.items() if count]
    return " and ".join(parts + ["no baseline"] * record.lacks_baseline)


def headline(record: Record) -> str:
    left = "" if record.verdict == "fail" else reservations(record)
    return record.verdict + (f", with {left}" if left else "")


def median_seconds(case: CaseResult) -> float | None:
    if case.baseline and case.baseline.timing.new_seconds is not None:
        return case.baseline.timing.new_seconds
    times = [seconds for seconds in case.seconds if seconds is not None]
    return statistics.median(times) if times else None


def ordered(record: Record) -> list[tuple[str, CaseResult]]:
    """The cases, the worst verdict first, and otherwise in the suite's order."""
    rank = list(TONES)

    def urgency(item: tuple[str, CaseResult]) -> int:
        case = item[1]
        return min(rank.index(case.verdict), rank.index("slower") if case.fails else len(rank))

    return sorted(record.cases.items(), key=urgency)


def table_rows(record: Record) -> list[tuple[str, str | None]]:
    """Each of `ordered(record)` by name with None, followed by its name with each further score that is worth a row."""
    return [(name, score) for name, case in ordered(record) for score in (None, *shown_scores(case))]


def shown_scores(case: CaseResult) -> list[str]:
    return [name for name, it in case.more_scores.items() if it.verdict != "identical" and finished_scores(case.trials)]


def table(record: Record) -> list[Column]:
    """The verdict table, a cell for each of `table_rows(record)`. A column that would be empty is left out."""
    rows = [_cells(name, record.cases[name], score) for name, score in table_rows(record)]
    old, new = record.baseline or "", record.tag
    titles = ["Case", "Verdict", "Probes", "Seeds", old, new, "Change", "At worst"]
    titles += [f"Time {old}", f"Time {new}", "Time verdict"]
    kinds: dict[int, Literal["name", "verdict"]] = {0: "name", 1: "verdict", len(titles) - 1: "verdict"}
    columns = [Column(title, kinds.get(i, "figure"), [row[i] for row in rows]) for i, title in enumerate(titles)]
    return [column for column in columns if any(column.cells)]


def _cells(name: str, case: CaseResult, score: str | None) -> list[str]:
    case = case_by(case, score)
    old = comparison(case)
    times = [
        duration(old.timing.old_seconds),
        duration(median_seconds(case)),
        case.time_verdict if case.baseline and case.trials else "",
    ]
    old_scores, new_scores = deciding_scores(case)
    return [
        name if score is None else f"{name}: {score}",
        case.verdict,
        _probe_counts(case),
        "+".join(str(len(trials)) for trials in (case.trials, case.fresh) if trials),
        _score(old_scores),
        _score(new_scores),
        "" if old.drop is None else percent(-old.drop, signed=True),
        # A crash may hide any drop.
        "" if old.bound is None or None in case.scores else percent(-old.bound, signed=True),
        *(times if score is None else [""] * len(times)),
    ]


def _probe_counts(case: CaseResult) -> str:
    """Such as "1 fail, 5 pass". Skipped probes are left out."""
    labels = Counter(sorted((probe_label(case, name) for name in case.probes), key=list(TONES).index))
    del labels["skipped"]
    return ", ".join(counted(n, label) if label == KNOWN_FAILURE else f"{n} {label}" for label, n in labels.items())


def legend(record: Record) -> str:
    """Empty for a table without scores."""
    return "" if _only_probes(record) else _LEGEND + _MORE_LEGEND * any(map(shown_scores, record.cases.values()))


def table_key(columns: Sequence[Column]) -> list[str]:
    """A line for each thing in the verdict table that does not explain itself."""
    cells = {column.title: column.cells for column in columns if column.kind == "figure"}
    lines = []
    if added := next((cell for cell in cells.get("Seeds", ()) if re.fullmatch(r"\d+\+\d+", cell)), None):
        first, fresh = added.split("+")
        lines.append(f"Seeds {added}: {first} ran first, and {fresh} fresh ones were added to settle the case.")
    if "At worst" in cells:
        lines.append("At worst: the worst change that the scores still allow, with at least 95% confidence.")
    return lines


def _only_probes(record: Record) -> bool:
    cases = record.cases.values()
    return any(case.probes for case in cases) and not any(case.trials for case in cases)


def title(record: Record) -> str:
    return record.tag + (f" against {record.baseline}" if record.baseline else "")


def verdict_counts(record: Record) -> Counter[str]:
    """How many cases have each verdict, the worst first. A slower case is counted under its score's verdict too."""
    found: list[str] = [case.verdict for case in record.cases.values()]
    found += [case.time_verdict for case in record.cases.values() if case.time_verdict == "slower"]
    return Counter(sorted(found, key=list(TONES).index))


def counts_text(record: Record) -> str:
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdict_counts(record).items())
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
    lines = [pooled.reason for pooled in (record.pooled, record.pooled_reference) if pooled and pooled.reason]
    if record.partial:
        unchecked = some_of(record.unchecked) or "unknown"
        lines.insert(0, f"This record is partial. Not checked on this code: {unchecked}.")
    if record.baseline is None and record.verdict == "pass" and not _only_probes(record):
        probed = any(case.probes for case in record.cases.values())
        lines.append(f"There is no baseline, so only crashes{', probes' * probed} and floors were checked.")
    if untested := [name for name, case in record.cases.items() if _has_untested_metrics(case)]:
        lines.append(
            f"The logged metrics of {', '.join(first_lines(untested, 5))} were not compared. That takes four seeds "
            "in each release, and a baseline whose record holds its metrics."
        )
    return lines + record.notes


def _has_untested_metrics(case: CaseResult) -> bool:
    compared = comparison(case).verdict in ("pass", "improved", "inconclusive", "regressed")
    return compared and case.shifts is None and any(trial.metrics for trial in case.trials)


def explanation(case: CaseResult) -> list[str]:
    """Sentences about one case: why its verdicts, how its seeds failed, and where the two releases diverge."""
    lines = [line.strip() for line in case.reason.splitlines()]
    if (old := case.reference) and old.reason not in case.reason:
        lines.append(f"Against the reference {old.against}: {old.verdict}. {old.reason}")
    for name, more in case.more_scores.items():
        if (old := more.reference) and old.verdict in ("inconclusive", "not_comparable"):
            lines.append(f"By the score {name!r}, against the reference {old.against}: {old.verdict}. {old.reason}")
    errors = dict.fromkeys(trial.error for trial in (*case.trials, *case.fresh) if trial.error != NOT_STARTED)
    lines += [
        f"A seed ended with: {error}" for error in errors if error and error.partition(" See: ")[0] not in case.reason
    ][:3]
    return [sentence for sentence in (*lines, *crashes(case), final_steps(case), divergence(case)) if sentence]


def crashes(case: CaseResult) -> list[str]:
    """The attempts that crashed before those that count."""
    causes = Counter(cause.rstrip(".") for trial in case.retried for cause in trial.crashes)
    return first_lines((f"{counted(count, 'earlier attempt')} crashed: {cause}." for cause, count in causes.items()), 5)


def final_steps(case: CaseResult) -> str:
    if not (steps := (old := comparison(case)).final_steps):
        return ""
    return f"The case's runs end at step {steps[1]:,.0f}, and those of {old.against} at {steps[0]:,.0f}."


def divergence(case: CaseResult) -> str:
    old = comparison(case)
    if not (found := old.parting) or (old.diff and old.diff.verdict == "different"):  # a diff sees it sooner
        return ""
    when = "at" if found.exact else "at or before"
    metric = "" if found.metric in AXES else f", in {'the score' if found.metric == 'score' else found.metric}"
    return f"The releases first differ {when} step {found.step:,.12g}{metric}."


def diffs(case: CaseResult) -> list[tuple[str, CaseDiff]]:
    """What `rlrun diff` found against each older release, in sentences and as it stands."""
    found = [(old.against, old.diff) for old in (case.baseline, case.reference) if old and old.diff]
    return [
        (sentences(f"Diff against {tag}: {it.verdict}.", it.reason, _AFTER_DIFF.get(it.verdict, "")), it)
        for tag, it in found
    ]


def diff_lines(case: CaseResult) -> list[str]:
    return [line for text, diff in diffs(case) for line in (text, *evidence_lines(diff))]


def shift_text(shift: Shift) -> str:
    """With as many digits as it takes to tell the two values apart."""
    new, old = number(shift.new), number(shift.old)
    if new == old:
        new, old = f"{shift.new:,.6g}", f"{shift.old:,.6g}"
    return f"{shift.metric} settles at {new}, was {old}"


def metric_lines(case: CaseResult, most: int = sys.maxsize) -> list[str]:
    """The `most` clearest shifts, and the names of as many metrics that broke, appeared or vanished."""
    named = {"Now NaN or infinite": case.not_finite, "Newly logged": case.appeared, "No longer logged": case.vanished}
    lines = first_lines(map(shift_text, case.shifts or ()), most)
    return lines + [f"{title}: {', '.join(first_lines(names, most))}" for title, names in named.items() if names]


def what_ran(case: CaseResult) -> list[tuple[str, str]]:
    """The command of a case and the metric that scores it, each with its title."""
    settings, task = case.conditions.settings, case.conditions.task
    more = [(name, _source_text(it.source)) for name, it in case.more_scores.items()]
    if train := settings.get("suite.probe.train"):
        return [("Command", shlex.join(map(str, ["rlrun", "probe", *train, *settings.get("overrides", ())])))]
    if arguments := settings.get("suite.probe.command"):
        return [("Command", command_text(arguments))]
    if train := settings.get("suite.train"):
        command = shlex.join(map(str, ["rlrun", "train", *train, *settings.get("overrides", ())]))
        episodes = f", the mean of {task['eval.episodes']} final episodes" if "eval.episodes" in task else ""
        return [("Command", command), ("Score", f"eval/return{episodes}"), *more]
    if not (arguments := settings.get("suite.command")):
        return []
    source = {name.removeprefix("score."): value for name, value in task.items()}
    return [("Command", command_text(arguments)), ("Score", _source_text(source)), *more]


def _source_text(source: dict[str, Any]) -> str:
    metric = source.get("key") or f"the number in the pattern {source.get('pattern')}"
    last = source.get("last", 1)
    values = "the mean over the run" if last == MAX_VALUES else f"the mean of the last {last} values"
    return f"{metric} in {source.get('file', 'the output')}, {'the last value' if last == 1 else values}"


def changes(record: Record) -> tuple[list[Change], dict[str, list[Change]]]:
    """What changed since the baseline in every compared case, and what else changed in each."""
    each = {name: case.baseline.changes for name, case in record.cases.items() if case.baseline and case.ran}
    # A probe case records less, such as no hardware, so it has a say only where no case has scores.
    deciding = [own for name, own in each.items() if record.cases[name].trials] or list(each.values())
    shared = [change for change in next(iter(deciding), []) if all(change in others for others in deciding)]
    return shared, {name: [change for change in own if change not in shared] for name, own in each.items()}


def change_text(change: Change) -> str:
    if change.kind == "file":
        return f"file {change.name}"
    kind = "derived setting" if change.kind == "derived" else change.kind
    return f"{kind} {change.name}: {_value(change.old)} -> {_value(change.new)}"


def _value(value: Any) -> str:
    text = "absent" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


def commit_lines(record: Record, most: int) -> list[str]:
    lines = [f"{commit.id[:7]} {commit.subject}" for commit in record.commits[:most]]
    left = max(record.commit_count, len(record.commits)) - len(lines)
    return lines + [f"... and {left:,} more"] * (left > 0)
