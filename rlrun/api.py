"""What the commands do, for a program or a notebook. Mistakes raise `UsageError`, and failed runs `RlrunError`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rlrun.errors import UsageError
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import EVAL_RETURN, read_rows

if TYPE_CHECKING:
    from rlrun.envs.batched import BatchedEnv, Transform
    from rlrun.release.record.model import Record
    from rlrun.training.inference.policy import Policy

Place = str | Path


@dataclass(frozen=True)
class Run:
    """A run's folder. It is read again at each use, so it can follow a run that is still going."""

    path: Path

    @property
    def config(self) -> dict[str, Any]:
        return RunFolder(self.path).manifest().config

    @property
    def score(self) -> float | None:
        """The final evaluation. None until the run has finished."""
        result = RunFolder(self.path).result()
        return result.score if result else None

    def metrics(self) -> dict[str, NDArray[np.float64]]:
        """A column for each metric, with NaN where a row lacks it. `pandas.DataFrame` takes it as it is."""
        rows = read_rows(RunFolder(self.path).metrics_file)
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: np.array([row.get(name, np.nan) for row in rows], np.float64) for name in names}

    def policy(self, *overrides: str) -> "Policy":
        from rlrun.training.inference.policy import Policy

        return Policy(RunFolder(self.path), overrides)

    def evaluate(self, *overrides: str, episodes: int | None = None, video: Place | None = None) -> float:
        """The mean return, as `rlrun eval` gives it."""
        from rlrun.training.inference.load import evaluate_run
        from rlrun.training.rng import separate_globals

        if episodes is not None and episodes < 1:
            raise UsageError(f"episodes={episodes}: should be at least 1.")
        with separate_globals("caller"):
            return evaluate_run(RunFolder(self.path), episodes, Path(video) if video else None, overrides)[EVAL_RETURN]


def _arguments(overrides: Sequence[str], values: dict[str, Any]) -> list[str]:
    from rlrun.config.overrides import value_override

    if not all(isinstance(each, str) for each in overrides):
        raise UsageError('Give each override as text, as in train("algo=ppo", "train.frames=10_000").')

    return [*overrides, *(value_override(key, value) for key, value in values.items())]


def _folders(config_dirs: Place | Sequence[Place]) -> list[Path]:
    return [Path(each) for each in ([config_dirs] if isinstance(config_dirs, str | Path) else config_dirs)]


def train(*overrides: str, config_dirs: Place | Sequence[Place] = (), **values: Any) -> Run:
    """One run in this process, as `train("algo=ppo", "train.frames=1e4", seed=1)`. An unfinished `run_dir` goes on."""
    from rlrun.report.progress import training_progress
    from rlrun.training import run
    from rlrun.training.resume.signals import catching_signals
    from rlrun.training.rng import separate_globals
    from rlrun.training.setup.config import complete_config

    config = complete_config(_arguments(overrides, values), _folders(config_dirs))
    if config.launcher.name != "local":
        raise UsageError("train() runs in this process. For Slurm, use the command: rlrun train launcher=slurm")
    with (
        separate_globals("caller"),
        catching_signals() as stop,
        training_progress(config.budget, config.offline) as show_row,
    ):
        stop.at_once = False
        (started := run.TrainingRun(config, stop=stop, on_row=show_row)).execute()
    return Run(started.folder.path)


def load_run(run_dir: Place) -> Run:
    (folder := RunFolder(Path(run_dir).expanduser().absolute())).manifest()
    return Run(folder.path)


def load_policy(run_dir: Place, *overrides: str) -> "Policy":
    return load_run(run_dir).policy(*overrides)


def load_metrics(run_dir: Place) -> dict[str, NDArray[np.float64]]:
    return load_run(run_dir).metrics()


def compare(old: Place, new: Place, columns: str | Sequence[str] | None = None) -> "Record":
    """Judge stored scores. Each side is a recorded tag, a record file or a CSV file with these `columns`."""
    from rlrun.release.check.load import compare_sources

    return compare_sources(str(old), str(new), columns)


def make_env(
    *overrides: str,
    num_envs: int = 1,
    seed: int = 0,
    transforms: Sequence["Transform"] = (),
    config_dirs: Place | Sequence[Place] = (),
) -> "BatchedEnv":
    """A batch of environments, as `make_env("env=cartpole", num_envs=4)`. Close it, or use it in a `with`."""
    from rlrun.config.compose import load_config
    from rlrun.envs.batched import BatchedEnv, training_seeds
    from rlrun.envs.rendering import RenderTransform

    settings = load_config(["~tuned", f"env.num_envs={num_envs}", *overrides], _folders(config_dirs)).env
    render = any(isinstance(each, RenderTransform) for each in transforms)
    return BatchedEnv(settings, settings.num_envs, training_seeds(seed), transforms=transforms, render=render)
