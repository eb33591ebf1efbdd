"""Check many configs in one process, without training: all that `train` would refuse is found before a job starts."""

import contextlib
import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from rlrun.config.compose import load_config
from rlrun.config.schema import RunConfig
from rlrun.errors import RlrunError
from rlrun.runs.metrics import EVAL_RETURN
from rlrun.runs.redaction import redact
from rlrun.training import machine
from rlrun.training.evaluation import evaluate
from rlrun.training.run import open_trainer

FORMAT = 1
RANDOM_EPISODES = 32


def preflight(runs: Sequence[Mapping[str, Any]], config_dirs: Sequence[Path]) -> list[dict[str, Any]]:
    """For each {"overrides", "random"}: {"error", "config", "case", "random"}."""
    checked: set[str] = set()
    random_scores: dict[str, float] = {}
    answers = []
    with machine.tuned_process():
        for run in runs:
            answer: dict[str, Any] = dict.fromkeys(("error", "config", "case", "random"))
            try:
                config = load_config(run["overrides"], config_dirs)
                shared = json.dumps(dataclasses.replace(config, seed=0, run_dir=None, case=None).to_dict())
                if shared not in checked:
                    _check(config)
                    checked.add(shared)
                if run.get("random"):
                    if (env := repr((config.env, config.eval.max_steps))) not in random_scores:
                        random_scores[env] = evaluate(None, config, RANDOM_EPISODES)[EVAL_RETURN]
                    answer["random"] = random_scores[env]
                answer |= {"config": redact(config.to_dict()), "case": config.case_name}
            except Exception as error:  # one broken config must not hide the others' answers
                cause = str(error) if isinstance(error, RlrunError) else f"{type(error).__name__}: {error}"
                answer["error"] = redact(cause)
            answers.append(answer)
    return answers


def _check(config: RunConfig) -> None:
    if config.launcher.name == "local":  # a cluster's nodes have other devices and compilers than this machine
        machine.check_compiler(config, machine.choose_device(config.device))
    with contextlib.ExitStack() as stack:
        open_trainer(config, torch.device("cpu"), stack)
