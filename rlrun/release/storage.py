"""The `releases/` folder: which tags it can hold, which record is the baseline, and how one replaces another."""

import itertools
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from filelock import FileLock
from packaging.version import InvalidVersion, Version

from rlrun.errors import UsageError, unknown
from rlrun.release.conclusion import conclude
from rlrun.release.record import Case, Pooled, Record
from rlrun.release.serial import read_record, to_json, write_record
from rlrun.runs.files import write_text


def is_tag(text: str) -> bool:
    """Whether `text` can be both a file's name and a wandb tag."""
    return re.fullmatch(r"[^\W_][\w.+!-]{0,63}", text) is not None


def check_tag(tag: str) -> None:
    if not is_tag(tag):
        raise UsageError(
            f"The tag {tag!r} cannot name a release. Use 1 to 64 letters, digits and . _ + -, starting with a letter"
            " or digit, such as v0.4. To check a git ref with another kind of name, pass that as --ref."
        )


def version_of(tag: str) -> Version | None:
    try:
        return Version(tag)
    except InvalidVersion:
        return None


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, tag: str) -> Path:
        check_tag(tag)
        return self.folder / f"{tag}.json"

    def tags(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.json") if is_tag(path.stem))

    def find(self, tag: str) -> Record | None:
        return self.load(tag) if tag in self.tags() else None

    def load(self, tag: str) -> Record:
        if tag not in self.tags():
            raise UsageError(f"{unknown('release', tag, self.tags())} {self.folder} has no record of it.")
        record = read_record(self.path(tag))
        if record.tag != tag:
            raise UsageError(f"{self.path(tag)} is the record of {record.tag!r}. Rename the file, or change its tag.")
        return record

    def history(self) -> list[Record]:
        """Every record: versions from the lowest, then other tags by date."""
        records = [self.load(tag) for tag in self.tags()]
        return sorted(records, key=lambda it: (0, v) if (v := version_of(it.tag)) else (1, it.created or ""))

    def default_baseline(self, tag: str, wanted: Collection[str] = ()) -> tuple[Record | None, list[str]]:
        """The highest version below `tag` that did not fail, and what its user should know about that choice.

        Earlier releases fill in the cases that it gave no answer for, and those of `wanted` that it lacks.
        """
        limit = version_of(tag)
        versions = {other: version for other in self.tags() if (version := version_of(other))}
        below = [other for other, version in versions.items() if limit is None or version < limit]
        earlier = map(self.load, sorted(below, key=versions.__getitem__, reverse=True))
        failed = []
        for baseline in earlier:
            if baseline.verdict != "fail":
                break
            failed.append(baseline)
        else:
            if failed:
                return failed[0], [f"The baseline {failed[0].tag} failed its own check, and no earlier release passed."]
            others = [other for other in self.tags() if other != tag]
            hint = f"No recorded version is below {tag}. To compare with one of {', '.join(others)}, pass --baseline."
            return None, [hint] if others else []

        notes = [
            f"{it.tag} failed its check, so it is not the baseline. To accept it, pass --baseline {it.tag}."
            for it in failed
        ]
        if baseline.verdict == "incomplete":
            notes.append(f"The check of the baseline {baseline.tag} was incomplete.")
        # Otherwise these cases would count as new, or a drop that was never settled would become the standard.
        lacking = {*baseline.unchecked, *wanted, *(name for name, case in baseline.cases.items() if case.trials)}
        lacking -= _answered(baseline).keys()
        while lacking and (older := next(earlier, None)):
            if found := {name: case for name, case in _answered(older).items() if name in lacking}:
                why = "is partial" if found.keys() <= set(baseline.unchecked) else "has no verdict on them"
                notes.append(f"{older.tag} is the baseline of {', '.join(found)}, since {baseline.tag} {why}.")
                baseline = replace(baseline, cases=baseline.cases | found)
                lacking -= found.keys()
        return baseline, notes

    def save(self, record: Record, summary: Callable[[Record], str], only: bool = False) -> Record:
        """Write `record` and its summary, and keep the tag's earlier record. With `only`, its other cases stay."""
        path = self.path(record.tag)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock", mode=0o666):
                if earlier := self.find(record.tag):
                    record = merged(earlier, record) if only else record
                    if to_json(replace(earlier, created=None)) != to_json(replace(record, created=None)):
                        self._keep(path)
                text = summary(record)
                write_record(path, record)
                write_text(path.with_suffix(".md"), text)
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}. The runs are kept: repeat the check.") from None
        return record

    def _keep(self, path: Path) -> None:
        folder = self.folder / "replaced"
        folder.mkdir(exist_ok=True)
        copies = (folder / f"{path.stem}~{number}.json" for number in itertools.count(1))
        write_text(next(copy for copy in copies if not copy.exists()), path.read_text(encoding="utf-8"))


def _answered(record: Record) -> dict[str, Case]:
    """The cases that are fit to be a baseline."""
    cases = record.cases.items()
    return {name: case for name, case in cases if case.trials and not case.fails and case.verdict != "incomplete"}


def merged(earlier: Record, later: Record) -> Record:
    """`later`, with the cases that only `earlier` has. Those of other code or baselines stay unchecked."""
    checked = {name: case for name, case in later.cases.items() if case.trials}
    kept = {name: case for name, case in earlier.cases.items() if case.trials and name not in checked}
    codes = {case.code for case in checked.values()}
    outdated = earlier.unchecked if earlier.baseline == later.baseline else list(kept)
    stale = [name for name, case in kept.items() if case.code not in codes or name in outdated]
    notes = [f"Kept from a check of other code, or against another baseline: {', '.join(stale)}."] if stale else []

    def pooled(before: Pooled | None, after: Pooled | None) -> Pooled | None:
        """A few cases cannot clear a drop that many shared."""
        if before is None or checked.keys() >= set(before.cases):
            return after
        return after if after and after.verdict != "pass" and before.verdict != "regressed" else before

    return conclude(
        replace(
            later,
            cases=later.cases | kept,
            pooled=pooled(earlier.pooled, later.pooled),
            pooled_reference=pooled(earlier.pooled_reference, later.pooled_reference),
            unchecked=[name for name in later.unchecked if name not in kept and name not in stale] + stale,
            notes=later.notes + notes,
            bench=later.bench or (None if stale else earlier.bench),
        )
    )
