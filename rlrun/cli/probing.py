"""`rlrun probe`: make a learner of the command line, probe it, and show the results."""

import logging
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from rlrun.config.compose import load_config
from rlrun.config.overrides import Assignment
from rlrun.config.schema import RunConfig
from rlrun.digest import json_digest
from rlrun.errors import NoAnswerError, RlrunError, UsageError
from rlrun.launch.jobs.job import Job, split_overrides
from rlrun.launch.jobs.resources import on_device, own_resources
from rlrun.launch.snapshot.freeze import take_snapshot
from rlrun.probes.options import ENV_ID, ProbeOptions
from rlrun.probes.runner import Learner, probe_learners
from rlrun.probes.training import claimed_options, train_command, train_overrides
from rlrun.release.trials.venv import PYTHON_VARIABLE, chosen_python
from rlrun.report.console import show_json
from rlrun.report.jobs import job_progress
from rlrun.report.probes import probes_as_json, show_probes
from rlrun.runs.folder import fresh_path
from rlrun.runs.provenance import usable_cores

log = logging.getLogger(__name__)

_EXAMPLE = "rlrun probe -- python train.py --env-id {env_id} --seed {seed} --steps {steps}"


def run_probes(
    options: ProbeOptions, overrides: list[str], script: list[str] | None, config_dirs: list[Path], as_json: bool
) -> None:
    if script == [] or (script is None and not overrides):
        raise UsageError(f"Name an algorithm, as in `rlrun probe algo=ppo`, or give a command:\n  {_EXAMPLE}")
    if stray := next((it for it in overrides if "=" not in it and not it.startswith("~")), None):
        raise UsageError(
            f"{stray!r} is not KEY=VALUE, such as algo=ppo. A script's command goes after two dashes:\n  {_EXAMPLE}"
        )
    own = [it for it in split_overrides(overrides)[1] if Assignment.parse(it).key != "run_dir"]
    if script and own:
        raise UsageError(
            f"{own[0]}: overrides do not reach a script. Before `--`, give only launcher and run_dir keys."
        )
    config = load_config(overrides if script else train_overrides(overrides, ENV_ID), config_dirs)
    learner = _script(options, config, script) if script else _training(options, config, own, config_dirs)
    log.info("The runs are in %s", shlex.quote(os.path.relpath(learner.job.folder)))
    results = probe_learners({"": learner}, job_progress, shown=lambda folder: shlex.quote(os.path.relpath(folder)))[""]
    show_json(probes_as_json(results, learner.job.folder)) if as_json else show_probes(results)
    if failed := [name for name, it in results.items() if it.verdict == "fail"]:
        raise RlrunError(f"The learner fails the {_named(failed)}.")
    if unsure := [name for name, it in results.items() if it.verdict == "inconclusive"]:
        raise NoAnswerError(f"No answer from the {_named(unsure)}. Each reason above says what to try.")
    if not any(it.verdict == "pass" for it in results.values()):
        raise NoAnswerError("Every probe that was asked for was skipped.")


def _named(probes: Sequence[str]) -> str:
    return f"probe{'s' * (len(probes) > 1)} {', '.join(probes)}"


def _folder(config: RunConfig, *identity: object) -> Path:
    """A named folder is used again only by the same code and command."""
    if config.run_dir is None:
        return fresh_path("probe")
    return Path(config.run_dir).expanduser() / json_digest(identity, 8)


def _training(options: ProbeOptions, config: RunConfig, own: Sequence[str], config_dirs: Sequence[Path]) -> Learner:
    from rlrun.algorithms.loading import checked_settings

    algorithm, _ = checked_settings(config)
    if algorithm.multi_agent:
        raise UsageError(f"{config.algo['name']} trains a team, and the probes' environments have one agent.")
    needs = None if algorithm.for_discrete else algorithm.needs
    options = claimed_options(options, config.to_dict(), needs, algorithm.plans)
    snapshot = take_snapshot(Path.cwd(), config_dirs=config_dirs, limit_mb=config.launcher.snapshot_mb)
    command = train_command(own, snapshot.config_dirs, sys.executable)
    launcher, device = on_device(own_resources(config, usable_cores()), config.device)
    folder = _folder(config, snapshot.id, command)
    job = Job(name="probe", folder=folder, command=command, snapshot=snapshot, launcher=launcher, device=device)
    return Learner(job, options)


def _script(options: ProbeOptions, config: RunConfig, script: Sequence[str]) -> Learner:
    program = _program(script[0])
    snapshot = take_snapshot(Path.cwd(), limit_mb=config.launcher.snapshot_mb)
    frozen = snapshot.code / snapshot.workdir
    if os.path.lexists(frozen / script[0]) and os.sep in script[0] and not Path(program).name.startswith("python"):
        program = script[0]
    # The script runs in a copy of the repository, which lacks the files that git ignores and all that lies outside.
    arguments = [
        str(Path(it).absolute()) if os.path.isfile(it) and not os.path.lexists(frozen / it) else it  # noqa: PTH113
        for it in script[1:]
    ]
    job = Job(
        name="probe",
        folder=_folder(config, snapshot.id, program, arguments),
        command=[program, *arguments],
        snapshot=snapshot,
        launcher=config.launcher,
        host_packages=Path(program).parent == Path(sys.executable).parent,
    )
    return Learner(job, options)


def _program(name: str) -> str:
    """The one that a shell would run. A bare `python` may also be named as for a suite, and is rlrun's at last."""
    if name in ("python", "python3") and (os.environ.get(PYTHON_VARIABLE) or not shutil.which(name)):
        return chosen_python(None, Path.cwd())
    if (found := shutil.which(name)) is None:
        raise UsageError(f"Cannot run {name!r}: there is no such program. A command looks like this:\n  {_EXAMPLE}")
    return str(Path(found).absolute())
