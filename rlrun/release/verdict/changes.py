"""What changed between two releases: settings, packages, hardware, watched files, and where curves diverge."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rlrun.release.record.model import Change, Conditions, Divergence, Trial

DIFF_LINES = 200


def machine(hardware: Mapping[str, Any]) -> str:
    return " + ".join(str(hardware[part]) for part in ("cpu", "gpu") if hardware.get(part))


def what_changed(old: Conditions, new: Conditions) -> list[Change]:
    if Conditions() in (old, new):  # nothing is known of one side
        return []
    groups: list[tuple[Any, Mapping[str, Any], Mapping[str, Any]]] = [
        ("task", old.task, new.task),
        ("setting", old.settings, new.settings),
        ("package", old.packages, new.packages),
    ]
    # Only a run that finished can tell these.
    if old.derived and new.derived:
        groups.insert(2, ("derived", old.derived, new.derived))
    if old.hardware and new.hardware:  # on a cluster the host always differs
        groups.append(("hardware", old.hardware | {"host": None}, new.hardware | {"host": None}))
    changes = [
        Change(kind=kind, name=name, old=before.get(name), new=after.get(name))
        for kind, before, after in groups
        for name in _differing(before, after)
    ]
    for path in _differing(old.watched, new.watched):
        changes.append(Change(kind="file", name=path, diff=_diff(old.watched.get(path, ""), new.watched.get(path, ""))))
    return changes


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def _diff(old: str, new: str) -> str:
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=2, lineterm=""))[2:]
    rest = [f"... and {len(lines) - DIFF_LINES} more lines"] if len(lines) > DIFF_LINES else []
    return "\n".join(lines[:DIFF_LINES] + rest)


def paired_trials(old: Iterable[Trial], new: Iterable[Trial]) -> list[tuple[Trial, Trial]]:
    """The trials that ran with the same seed."""

    def key(trial: Trial) -> int:
        return trial.index if trial.seed is None else trial.seed

    by_seed = {key(trial): trial for trial in old}
    return [(by_seed[key(trial)], trial) for trial in new if key(trial) in by_seed]


def curve_divergence(old: Sequence[Trial], new: Sequence[Trial]) -> Divergence | None:
    """The first step at which the recorded curves of some seed differ."""
    steps = []
    for before, after in paired_trials(old, new):
        values = dict(before.curve)
        steps += [step for step, value in after.curve if values.get(step, value) != value]
    return Divergence(step=min(steps), metric="score", exact=False) if steps else None
