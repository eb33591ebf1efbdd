"""What a record keeps about how a case was run, so that a later release can be held against it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlrun.config.flat import flatten
from rlrun.config.overrides import Assignment
from rlrun.digest import digest, json_digest
from rlrun.launch.snapshot.files import is_inside
from rlrun.probes.options import ProbeOptions
from rlrun.release.record.model import SUITE_PREFIX, Conditions, suite_settings
from rlrun.release.suite.cases import CaseSpec, Suite
from rlrun.runs.continuity import in_effect
from rlrun.runs.redaction import redact

MAX_WATCHED_BYTES = 100_000  # for each case; further files are kept as hashes

_TASK = {"env.id", "env.kwargs", "env.max_episode_steps", "env.from_pixels", "env.transforms", "dataset.hash"}
_TASK |= {"env.spec", "train.frames", "train.updates", "eval.episodes", "eval.max_steps", "eval.greedy"}
_OF_THE_RUN = ("seed", "run_dir", "release", "case", "logger", "launcher", "video", "checkpoint")
_OVERRIDES = "overrides"


def _is_under(key: str, parts: Collection[str]) -> bool:
    return any(f"{key}.".startswith(f"{part}.") for part in parts)


def is_shared(override: str) -> bool:
    """Whether an override sets the task or how it is measured, and so has to be the same for every release."""
    key = Assignment.parse(override).key
    return key == "env" or _is_under(key, {*_TASK, "eval", "dataset", "compile"})


def reaches_probes(override: str) -> bool:
    """Whether an override of the command line applies to a probe case, which brings its own task and logs nothing."""
    group = Assignment.parse(override).key.partition(".")[0]
    return group == "compile" or not (is_shared(override) or group in _OF_THE_RUN)


def split_config(config: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A train case's task, and its other settings."""
    flat = in_effect(flatten(redact(config)))
    flat = {key: value for key, value in flat.items() if key.partition(".")[0] not in _OF_THE_RUN}
    if flat.get("train.updates"):
        del flat["train.frames"]
    else:
        flat = {key: value for key, value in flat.items() if not key.startswith(("dataset.", "train.updates"))}
    task = {key: value for key, value in flat.items() if _is_under(key, _TASK)}
    return task, {key: value for key, value in flat.items() if key not in task}


def scoring_task(case: CaseSpec) -> dict[str, Any]:
    task = {f"score.{name}": value for name, value in case.score.source.items()}
    return task | {"lower_is_better": case.criteria.lower_is_better}


def definition(suite: Suite, case: CaseSpec, files: Mapping[str, str], overrides: Sequence[str]) -> dict[str, Any]:
    """The settings that come from the suite and the command line. `files` are the snapshot's, with their hashes."""
    overlay = {path: hashed for path, hashed in files.items() if is_inside(path, list(suite.overlay))}
    learner: dict[str, Any] = {"train": case.train, "command": case.command}
    if case.probe:
        usual = asdict(ProbeOptions())
        group = learner | asdict(case.probe.options) | {"known_failures": case.probe.known_failures or None}
        learner = {"probe": {name: value for name, value in group.items() if value != usual.get(name)}}
    parts = {
        **learner,
        "variables": dict(case.variables),
        "python": suite.python,
        "setup": suite.setup and [list(command) for command in suite.setup.commands],
        "overlay": overlay and json_digest(overlay),
    }
    settings = flatten(redact({name: part for name, part in parts.items() if part}), SUITE_PREFIX)
    return settings | ({_OVERRIDES: redact(list(overrides))} if overrides and case.train is not None else {})


def as_asked(conditions: Conditions) -> list[object]:
    """What the suite and the command line decided, which no machine changes."""
    return [conditions.task, suite_settings(conditions.settings), recorded_overrides(conditions)]


def recorded_overrides(conditions: Conditions) -> list[str]:
    return [str(override) for override in conditions.settings.get(_OVERRIDES) or ()]


def watched_files(root: Path, globs: Sequence[str]) -> dict[str, str]:
    matches = [path for glob in globs for path in root.glob(glob)]
    files = {file for path in matches for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()}
    watched, room = {}, MAX_WATCHED_BYTES
    for file in sorted(files):
        content = file.read_bytes()
        if len(content) <= room and b"\0" not in content:
            text, room = redact(content.decode("utf-8-sig", errors="replace")), room - len(content)
        else:
            text = f"{len(content):,} bytes with the hash {digest(content)}"
        watched[str(file.relative_to(root))] = text
    return watched
