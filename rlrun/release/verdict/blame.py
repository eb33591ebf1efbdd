"""Tell a broken set-up from a broken release, by how their runs crashed."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rlrun.release.record.model import Trial, finished_scores
from rlrun.release.verdict.early_stops import MAY_DIFFER

# A run that ends like this had not yet used its seed, so no other seed would do better.
_AT_START = re.compile(
    r"ModuleNotFoundError|ImportError|SyntaxError|IndentationError|No module named|can't open file"
    r"|cannot start the job|exit code (2|126|127)\b"
)
_MISSING_MODULE = re.compile(r"No module named '?(\w+)('|$|\. )")
_VARIES_BY_RUN = re.compile(r"See: rlrun logs .*|/\S*/|(?<!exit code )\b\d[\w.,]*", re.DOTALL)


def missing_module(error: str | None) -> str | None:
    found = _MISSING_MODULE.search(error or "")
    return found[1] if found else None


def cannot_start(error: str) -> bool:
    return _AT_START.search(error) is not None


def cannot_run(trials: Sequence[Trial]) -> bool:
    """Whether these first runs show that no seed will give a score. A single crash may be that seed's own."""
    errors = [trial.error or "" for trial in trials if trial.status == "failed"]
    return not finished_scores(trials) and (len(errors) > 1 or any(map(cannot_start, errors)))


def causes(trials: Iterable[Trial]) -> set[str]:
    """Why these runs failed, without what varies from run to run."""
    return {_VARIES_BY_RUN.sub("", trial.error or "") for trial in trials if trial.status == "failed"}


def crash_alike(old: Sequence[Trial], new: Sequence[Trial]) -> bool:
    """Whether neither release gave a score, and the old one crashed in a way in which the new one did."""
    return not finished_scores([*old, *new]) and not causes(old).isdisjoint(causes(new))


def vary_in_length(old: Sequence[Trial], new: Sequence[Trial]) -> bool:
    """Whether all that is held against the new runs is that some are shorter, as some of the old ones are."""
    return bool(causes(new)) and causes(new) <= causes(old) and all(MAY_DIFFER in cause for cause in causes(new))


def explained(trials: Sequence[Trial], more: str) -> list[Trial]:
    return [replace(it, error=f"{it.error}\n{more}") if it.status == "failed" else it for it in trials]


def excused(trials: Sequence[Trial], why: str) -> list[Trial]:
    """`trials`, with each crash as a run that gave no answer about the code."""
    return [replace(it, status="lost") if it.status == "failed" else it for it in explained(trials, why)]


def shared_with(tag: str) -> str:
    return (
        f"{tag} crashes in the same way, so no change since then is the cause. Look in the set-up: "
        "a package, a file, an environment variable or the suite. Fix that, and repeat the command."
    )
