"""Find the algorithm that a config names, check its settings, and build it for a task."""

import dataclasses
from typing import Any

from rlrun.algorithms.base import Algorithm, OfflineSettings, Task
from rlrun.config.checking import check
from rlrun.config.schema import RunConfig
from rlrun.envs.make import import_user_object, open_model
from rlrun.envs.spaces import DiscreteActions
from rlrun.errors import UsageError


def build_algorithm(config: RunConfig, task: Task) -> Algorithm[Any]:
    values = dict(config.algo)
    name, target = values.pop("name"), values.pop("_target_")
    cls = import_user_object(target, "algo._target_")
    if not (isinstance(cls, type) and issubclass(cls, Algorithm)):
        raise UsageError(f"algo._target_={target} is not a subclass of rlrun.algorithms.base.Algorithm.")
    cls = cls.for_discrete or cls if task.discrete else cls
    checked = check(cls.Settings, values, "algo.")
    if isinstance(checked, OfflineSettings) and not config.offline:
        raise UsageError(f"{name} learns only from a dataset. Set dataset.id.")
    if config.offline and not (cls.offline or isinstance(checked, OfflineSettings)):
        raise UsageError(f"{name} learns from its own steps, and takes no dataset.id. Try algo=iql, or algo=bc.")
    if config.offline and config.train.updates is None:
        raise UsageError("A run that learns from a dataset needs a budget: set train.updates.")
    if cls.plans:
        task = dataclasses.replace(task, model=open_model(config.env))
    actions = task.actions
    kind = (
        "discrete" if isinstance(actions, DiscreteActions) else f"{'' if actions.bounded else 'un'}bounded continuous"
    )
    if cls.needs not in (None, kind):
        raise UsageError(
            f"{name} needs {cls.needs} actions, and those of {config.env.id} are {kind}. Choose another algo or env."
        )
    return cls(checked, task)
