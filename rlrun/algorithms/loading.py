"""Find the algorithm that a config names, check its settings, and build it for a task."""

from typing import Any

from rlrun.algorithms.base import Algorithm, Task
from rlrun.config.checking import check
from rlrun.config.schema import RunConfig
from rlrun.envs.make import import_user_module
from rlrun.envs.spaces import DiscreteActions
from rlrun.errors import UsageError


def build_algorithm(config: RunConfig, task: Task) -> Algorithm[Any]:
    values = dict(config.algo)
    name, target = values.pop("name"), values.pop("_target_")
    module, _, attribute = target.rpartition(".")
    cls = getattr(import_user_module(module, "algo._target_"), attribute, None)
    if not (isinstance(cls, type) and issubclass(cls, Algorithm)):
        raise UsageError(f"algo._target_={target} is not a subclass of rlrun.algorithms.base.Algorithm.")
    checked = check(cls.Settings, values, "algo.")
    actions = task.actions
    kind = (
        "discrete" if isinstance(actions, DiscreteActions) else f"{'' if actions.bounded else 'un'}bounded continuous"
    )
    if cls.needs not in (None, kind):
        raise UsageError(
            f"{name} needs {cls.needs} actions, and those of {config.env.id} are {kind}. Choose another algo or env."
        )
    return cls(checked, task)
