"""The `releases/` folder: which tags it can hold, which record is the baseline, and how one replaces another."""

import itertools
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from rlrun.errors import UsageError, unknown
from rlrun.release.record.json_format import read_record, to_json, write_record
from rlrun.release.record.model import NO_BASELINE, CaseResult, Record
from rlrun.runs.files import DamagedError, write_text
from rlrun.runs.locks import exclusive

log = logging.getLogger(__name__)

MAX_TAG_BYTES = 220  # a file's name has 255, and a tag is part of several


def is_tag(text: str) -> bool:
    """Whether `text` has the letters for both a file's name and a wandb tag."""
    return re.fullmatch(r"[^\W_][\w.+!-]{0,63}", text) is not None


def can_name_release(tag: str) -> bool:
    return is_tag(tag) and len(tag.encode()) <= MAX_TAG_BYTES


def check_tag(tag: str) -> None:
    if not is_tag(tag):
        raise UsageError(
            f"The tag {tag!r} cannot name a release. Use 1 to 64 letters, digits and . _ + -, starting with a letter"
            " or digit, such as v0.4. To check a git ref with another kind of name, pass that as --ref."
        )
    if not can_name_release(tag):
        raise UsageError(
            f"The tag {tag!r} cannot name a release. It takes {len(tag.encode())} bytes in a file's name, and the "
            f"limit is {MAX_TAG_BYTES}. Use fewer letters."
        )


def version_of(tag: str) -> Version | None:
    try:
        return Version(tag)
    except InvalidVersion:
        return None


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.damaged: dict[str, str] = {}  # the tags whose records could not be read so far, each with cause and fix

    def path(self, tag: str) -> Path:
        if not is_tag(tag):  # one that is only too long for a new release may have a record already
            check_tag(tag)
        return self.folder / f"{tag}.json"

    def tags(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.json") if is_tag(path.stem))

    def find(self, tag: str) -> Record | None:
        """None if there is no record, or only a damaged one."""
        try:
            return self.load(tag) if tag in self.tags() else None
        except DamagedError as error:
            self.damaged[tag] = str(error)
            return None

    def load(self, tag: str) -> Record:
        if tag not in self.tags():
            raise UsageError(f"{unknown('release', tag, self.tags())} {self.folder} has no record of it.")
        fix = (
            f"Restore it with `git restore releases/{tag}.json`, or record it anew with "
            f"`rlrun release-check --tag {tag} --ref COMMIT`."
        )
        try:
            record = read_record(self.path(tag))
        except DamagedError as error:
            raise DamagedError(f"{str(error).replace(str(self.folder), self.folder.name, 1)} {fix}") from None
        if record.tag != tag:
            raise DamagedError(f"{self.folder.name}/{tag}.json is the record of {record.tag!r}. {fix}")
        return record

    def history(self) -> list[Record]:
        """Every record that can be read: versions from the lowest, then other tags by date."""
        records = filter(None, map(self.find, self.tags()))
        return sorted(records, key=lambda it: (0, v) if (v := version_of(it.tag)) else (1, it.created or ""))

    def versions_below(self, tag: str) -> list[str]:
        """The recorded versions below `tag`, from the highest. Every version is below a tag that is none."""
        limit = version_of(tag)
        versions = {other: version for other in self.tags() if (version := version_of(other))}
        below = [other for other, version in versions.items() if limit is None or version < limit]
        return sorted(below, key=versions.__getitem__, reverse=True)

    def default_baseline(self, tag: str, wanted: Collection[str] = ()) -> tuple[Record | None, list[str]]:
        """The highest version below `tag` that did not fail, and what its user should know about that choice.

        Other releases fill in the cases that it gave no answer for, and those of `wanted` that it lacks.
        """
        earlier = filter(None, map(self.find, self.versions_below(tag)))
        failed = []
        for baseline in earlier:
            if baseline.verdict != "fail":
                break
            failed.append(baseline)
        else:
            if failed:
                return failed[0], [f"The baseline {failed[0].tag} failed its own check, and no earlier release passed."]
            others = [other for other in self.tags() if other != tag]
            hint = f"{NO_BASELINE} {tag}. To compare with one of {', '.join(others)}, pass --baseline."
            return None, [hint] if others else []

        notes = [
            f"{it.tag} failed its check, so it is not the baseline. To accept it, pass --baseline {it.tag}."
            for it in failed
        ]
        if baseline.verdict == "incomplete":
            notes.append(f"The check of the baseline {baseline.tag} was incomplete.")
        # Otherwise these cases would count as new, or a drop that was never settled would become the standard.
        lacking = {*baseline.unchecked, *wanted, *(name for name, case in baseline.cases.items() if case.ran)}
        lacking -= _answered(baseline).keys()
        sources = itertools.chain(failed, earlier)  # a release that failed may have been the first to have a case
        while lacking and (older := next(sources, None)):
            if found := {name: case for name, case in _answered(older).items() if name in lacking}:
                why = "is partial" if found.keys() <= set(baseline.unchecked) else "has no verdict on them"
                notes.append(f"{older.tag} is the baseline of {', '.join(found)}, since {baseline.tag} {why}.")
                baseline = replace(baseline, cases=baseline.cases | found)
                lacking -= found.keys()
        return baseline, notes

    def require_writable(self) -> None:
        """Refuse a check now if its record could not be stored afterwards."""
        try:
            with tempfile.TemporaryFile(dir=self.folder if os.path.lexists(self.folder) else self.folder.parent):
                pass
        except OSError as error:
            raise UsageError(
                f"Cannot write a record to {self.folder}: {error.strerror}. "
                "Make it a folder that you can write to, or pass --no-record."
            ) from None

    def save(
        self, record: Record, summary: Callable[[Record], str], merge: Callable[[Record, Record], Record] | None = None
    ) -> Record:
        """Write `record` and its summary, and keep a copy of the tag's earlier record.

        `merge(earlier, record)` gives what to write instead. It runs under the lock, so no writer's cases are lost.
        """
        path = self.path(record.tag)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with exclusive(lock := self.folder / ".lock"):
                with suppress(PermissionError):  # it is another user's, who has done this
                    lock.chmod(0o666)
                if earlier := self.find(record.tag):
                    record = merge(earlier, record) if merge else record
                    if to_json(replace(earlier, created=None)) != to_json(replace(record, created=None)):
                        self._keep(path)
                elif path.exists():
                    log.warning("The damaged record of %s is kept as %s.", record.tag, self._keep(path))
                text = summary(record)
                write_record(path, record)
                write_text(path.with_suffix(".md"), text)
        except OSError as error:
            raise UsageError(
                f"Cannot write {path}: {error.strerror}. The runs are kept: fix that, and repeat the command."
            ) from None
        return record

    def _keep(self, path: Path) -> Path:
        folder = self.folder / "replaced"
        folder.mkdir(exist_ok=True)
        copies = (folder / f"{path.stem}~{number}.json" for number in itertools.count(1))
        return shutil.copyfile(path, next(copy for copy in copies if not copy.exists()))


def _answered(record: Record) -> dict[str, CaseResult]:
    """The cases that are fit to be a baseline."""
    cases = record.cases.items()
    return {name: case for name, case in cases if case.ran and not case.fails and case.verdict != "incomplete"}
