"""Compare the computations of a suite's cases in two releases. `rlrun diff`, checks and bisections all come here."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from rlrun.config.overrides import Assignment, text_override
from rlrun.diff import verdict
from rlrun.diff.compare import Rule
from rlrun.diff.recording import Limits
from rlrun.diff.result import CaseDiff
from rlrun.diff.runner import Sides, carry_out
from rlrun.digest import json_digest
from rlrun.errors import UsageError
from rlrun.launch.jobs.job import OUT, VIEW, Job, training_job
from rlrun.launch.launcher import Display
from rlrun.launch.watch.supervisor import SCRIPT_FOLDER
from rlrun.release.record.model import Revision
from rlrun.release.trials.prepare import PreparedCase, Preparer
from rlrun.release.trials.results import shown_folder
from rlrun.release.verdict.changes import what_changed
from rlrun.runs.folder import path_safe

# Compiled code has no steps to record, and the rest would only take time.
_FOR_A_DIFF = ("compile=false", "logger=none", "video.enabled=false")
_UNSEEN_SOURCES = (".c", ".cc", ".cpp", ".cu", ".h", ".hpp", ".pyx", ".rs", ".so", ".xml", ".npy", ".npz", ".pt")
_LISTED_CHANGES = 20


@dataclass(frozen=True)
class Differ:
    preparer: Preparer
    folder: Path
    limits: Limits = Limits()  # noqa: RUF009
    display: Display = nullcontext
    hang_seconds: float = 300.0

    def diff(self, old: Revision, new: Revision, names: Sequence[str], suspects: bool = True) -> dict[str, CaseDiff]:
        answers = self._sides(old, new, names)
        sides = {name: it for name, it in answers.items() if isinstance(it, Sides)}
        procedures = {
            name: (it, verdict.diff(self.limits, it.edits_in if suspects else None)) for name, it in sides.items()
        }
        results = carry_out(procedures, self.display, shown_folder)
        results |= {name: it for name, it in answers.items() if isinstance(it, CaseDiff)}
        unexplained = [name for name in sides if results[name].verdict == "different" and not results[name].confirmed]
        for name in unexplained if suspects else ():
            results[name] = replace(results[name], changes=self._changes(old, new, name, sides[name]))
        return {name: results[name] for name in names}

    def glance(self, old: Revision, new: Revision, name: str, ends: CaseDiff) -> CaseDiff:
        """For a commit between two whose diff is `ends`. It takes one run, unless it has to rule out rounding."""
        if isinstance(sides := self._sides(old, new, [name])[name], CaseDiff):
            return sides
        procedure = verdict.glance(self.limits, Rule(optimisers_only=ends.optimisers_only), path_safe(new.tag))
        sides = replace(sides, folder=self.folder / f"{path_safe(name)}-since-{path_safe(old.tag)}")
        result = carry_out({name: (sides, procedure)}, self.display, shown_folder)[name]
        if result is None and ends.verdict == "rounding":
            return CaseDiff(verdict="rounding", reason="Its values differ in their last digits.")
        return result or self.diff(old, new, [name], suspects=False)[name]

    def _sides(self, old: Revision, new: Revision, names: Sequence[str]) -> dict[str, Sides | CaseDiff]:
        """Each case ready to run, or why it cannot."""
        olds, news = self.preparer.prepare(old, names), self.preparer.prepare(new, names)
        answers: dict[str, Sides | CaseDiff] = {}
        for name in names:
            before, after = olds[name], news[name]
            if isinstance(before, UsageError) or isinstance(after, UsageError):
                problem = after if isinstance(after, UsageError) else before
                answers[name] = CaseDiff(verdict="inconclusive", reason=str(problem))
            else:
                folder = self.folder / f"{path_safe(name)}-{json_digest([before.key, after.key, repr(self.limits)], 8)}"
                answers[name] = Sides((_job(before), _job(after)), (old.tag, new.tag), folder, self.hang_seconds)
        return answers

    def _changes(self, old: Revision, new: Revision, name: str, sides: Sides) -> list[str]:
        """What else may be the cause: settings, packages, and files that are not read as source."""
        preparer = self.preparer.checking_configs
        before, after = (preparer.prepare(revision, [name])[name] for revision in (old, new))
        is_known = isinstance(before, PreparedCase) and isinstance(after, PreparedCase)
        changes = what_changed(before.conditions, after.conditions) if is_known else []  # type: ignore[union-attr]
        lines = [
            f"file {it.name}" if it.kind == "file" else f"{it.kind} {it.name}: {it.old} -> {it.new}" for it in changes
        ]
        lines += [f"file {path}" for path in sides.changed_paths if path.endswith(_UNSEEN_SOURCES)]
        more = len(lines) - _LISTED_CHANGES
        return lines[:_LISTED_CHANGES] + [f"... and {more} more"] * (more > 0)


def _job(prepared: PreparedCase) -> Job:
    """The case's first seed, with all that it reads and writes inside its attempt's folder."""
    job, out = prepared.job(Path(OUT), 0), f"{OUT}/{SCRIPT_FOLDER}"

    def placed(text: str) -> str:
        return text.replace(OUT, out).replace(str(job.snapshot.code), VIEW)

    command = list(map(placed, job.command))
    if prepared.case.train is not None:
        keys = [Assignment.parse(it).key for it in _FOR_A_DIFF]
        overrides = [it for it in prepared.train_overrides(0) if Assignment.parse(it).key.split(".")[0] not in keys]
        training = training_job("", Path(), [*overrides, *_FOR_A_DIFF], job.snapshot, job.launcher, command[0])
        job = replace(job, device=job.device or "cpu")  # a GPU may not repeat itself
        command = [*map(placed, training.command[:-1]), text_override("run_dir", out)]
    variables, prepend = ({name: placed(it) for name, it in each.items()} for each in (job.variables, job.prepend))
    return replace(job, name=f"diff/{prepared.case.name}", command=command, variables=variables, prepend=prepend)
