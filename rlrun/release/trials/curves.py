"""Get the curves of commands to wandb. A train case logs its own."""

from collections.abc import Sequence
from pathlib import Path

from rlrun.release.trials.prepare import PreparedCase
from rlrun.release.trials.results import TrialResult
from rlrun.release.trials.workspace import Workspace
from rlrun.runs.folder import runs_home
from rlrun.runs.loggers.publish import publish, store_curve


def store_trial_curve(folder: Path, prepared: PreparedCase, result: TrialResult) -> None:
    """Leave the curve in its job's folder, where `publish_curves` or `rlrun sync` finds it."""
    trial, release = result.trial, prepared.release
    store_curve(
        folder,
        release.workspace.logger,
        release=release.revision.tag,
        commit=release.revision.commit,
        case=prepared.case.name,
        seed=trial.seed,
        curve=result.curve,
        score=trial.score,
        seconds=trial.seconds,
        videos=[runs_home() / video for video in trial.videos],
        config={"command": prepared.conditions.settings["suite.command"], "index": trial.index},
    )


def publish_curves(workspace: Workspace, folders: Sequence[Path]) -> None:
    publish(list(dict.fromkeys(folders)), workspace.logger)
