"""Check many configs in one process, without training: all that `train` would refuse is found before a job starts."""

import contextlib
import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from rlrun.algorithms.loading import checked_settings, with_action_encoding
from rlrun.config.compose import load_config
from rlrun.config.dataset import DatasetSettings
from rlrun.config.schema import RunConfig
from rlrun.data.storage import require_room
from rlrun.envs.make import BRAX, IN_ONE_CALL, VMAS, is_classic_control
from rlrun.errors import RlrunError
from rlrun.host import CPU
from rlrun.runs.metrics import EVAL_RETURN
from rlrun.runs.redaction import redact
from rlrun.training.batches.replay import ReplayBatches
from rlrun.training.core.trainer import BaseTrainer
from rlrun.training.device import choose_device, repays_gpu, tuned_process, work_per_update
from rlrun.training.inference.evaluation import evaluate
from rlrun.training.seeds.lockstep import own_obstacle
from rlrun.training.setup import manifest
from rlrun.training.setup.build import open_trainer
from rlrun.training.setup.compile import check_compiler, wants_compiling
from rlrun.training.setup.config import completed

FORMAT = 1
RANDOM_EPISODES = 32
_SHORT_SECONDS = 60
# What a compiled run takes, roughly, on one core.
_SECONDS_PER_CALL, _SECONDS_PER_SEARCH, _WEIGHT_ROWS_PER_SECOND = 1e-4, 0.05, 1e10
_TRIAL_ROWS = 100_000  # of a replay buffer that is only being checked for another machine


def preflight(runs: Sequence[Mapping[str, Any]], config_dirs: Sequence[Path]) -> list[dict[str, Any]]:
    """For each {"overrides", "random"}, the fields of `launch.preflight.Checked`."""
    checked: dict[str, tuple[DatasetSettings, dict[str, Any]]] = {}
    random_scores: dict[str, float] = {}
    answers = []
    with tuned_process():
        for run in runs:
            answer: dict[str, Any] = dict.fromkeys(("error", "config", "case", "random", "needs", "plans"))
            try:
                config = load_config(run["overrides"], config_dirs)
                answer["offline"] = config.dataset.id is not None
                config = completed(config, run["overrides"], config_dirs)
                algorithm, _ = checked_settings(config)
                answer |= {"needs": None if algorithm.for_discrete else algorithm.needs, "plans": algorithm.plans}
                shared = json.dumps(dataclasses.replace(config, seed=0, run_dir=None, case=None).to_dict())
                if shared not in checked:
                    checked[shared] = _check(config)
                dataset, plan = checked[shared]
                answer |= plan
                config = dataclasses.replace(config, dataset=dataset)
                if run.get("random"):
                    played = with_action_encoding(config) if config.env.id.startswith(VMAS) else config
                    if (env := repr((played.env, config.eval.max_steps))) not in random_scores:
                        random_scores[env] = evaluate(None, played, RANDOM_EPISODES)[EVAL_RETURN]
                    answer["random"] = random_scores[env]
                answer |= {"config": redact(config.to_dict()), "case": config.case_name}
            except Exception as error:  # one broken config must not hide the others' answers
                cause = str(error) if isinstance(error, RlrunError) else f"{type(error).__name__}: {error}"
                answer["error"] = redact(cause)
            answers.append(answer)
    return answers


def _check(config: RunConfig) -> tuple[DatasetSettings, dict[str, Any]]:
    """Returns the dataset's settings with its hash, and the answer's fields on how it will train."""
    on_cluster = config.launcher.name != "local"  # its nodes have other devices, compilers, memory and disks
    if config.device.startswith("cuda") and not (on_cluster and torch.backends.cuda.is_built()):
        choose_device(config.device)
    algo, rows = config.algo, config.algo.get("buffer_size")
    if shrunk := on_cluster and isinstance(rows, int | float) and rows > _TRIAL_ROWS:
        here = {"storage": "tensor"} if algo.get("storage") == "memmap" else {}
        config = dataclasses.replace(config, algo=algo | here | {"buffer_size": _TRIAL_ROWS})
    dataset = config.dataset
    if on_cluster:
        config = dataclasses.replace(config, dataset=dataclasses.replace(dataset, storage="auto", storage_dir=None))
    with contextlib.ExitStack() as stack:
        trainer = open_trainer(config, CPU, stack)
    device = _planned_device(config, trainer)
    if not on_cluster:
        check_compiler(config, device)
    batches = trainer.learner.batches
    in_memory = algo.get("storage") == "list" or (algo.get("storage") == "tensor" and device == CPU)
    if shrunk and in_memory and isinstance(batches, ReplayBatches) and config.launcher.mem_gb:
        require_room(batches.row_bytes * algo["buffer_size"], config.launcher.mem_gb * 2**30, "launcher.mem_gb")
    dataset = dataclasses.replace(dataset, hash=manifest.with_hash(config, trainer).dataset.hash)
    return dataset, {"device": str(device)} | _batching(config, trainer, device)


def _planned_device(config: RunConfig, trainer: BaseTrainer) -> torch.device:
    if config.device != "auto":
        return torch.device(config.device)
    launcher = config.launcher
    seeds = 1 if launcher.batch_seeds == "auto" else launcher.batch_seeds
    wanted = config.env.id.startswith(BRAX) or repays_gpu(config, trainer.agent, seeds)
    is_there = torch.backends.cuda.is_built() and (launcher.name != "local" or torch.cuda.device_count())
    return torch.device("cuda") if wanted and is_there and launcher.asks_for_gpus else CPU


def _batching(config: RunConfig, trainer: BaseTrainer, device: torch.device) -> dict[str, Any]:
    """Whether its seeds should share a process and, if they are told to, why they cannot step together."""
    if device == CPU and config.launcher.batch_seeds == "auto":
        return {"batching_pays": _is_short(config, trainer)}
    obstacle = own_obstacle(config, wants_compiling(config, trainer, device), device)
    fills_gpu = trainer.env.observations.has_pixels or config.env.id.startswith(IN_ONE_CALL)
    return {"batching_pays": device != CPU and not (obstacle or fills_gpu), "trains_singly": obstacle}


def _is_short(config: RunConfig, trainer: BaseTrainer) -> bool:
    """Whether a seed takes so little time that starting it counts. Only the classic-control tasks' speed is known."""
    (updates, actions), algorithm = trainer.planned(config.budget), trainer.agent.algorithm
    work = work_per_update(trainer.agent)
    per_action = _SECONDS_PER_SEARCH if algorithm.plans else _SECONDS_PER_CALL
    seconds = updates * (_SECONDS_PER_CALL + work / _WEIGHT_ROWS_PER_SECOND) + actions * per_action
    return seconds < _SHORT_SECONDS and is_classic_control(config.env)
