"""Find the algorithm that a config names, check its settings, and build it for a task."""

import dataclasses
from typing import Any

from rlrun.algorithms.base import Algorithm, Task
from rlrun.algorithms.settings import AlgorithmSettings, FineTuningSettings, OfflineSettings, ReplaySettings
from rlrun.config.checking import check
from rlrun.config.schema import RunConfig
from rlrun.envs.make import TEAMS, import_user_object, open_model
from rlrun.envs.spaces import Actions, DiscreteActions
from rlrun.errors import UsageError


def _algorithm_class(config: RunConfig) -> type[Algorithm[Any]]:
    cls = import_user_object(target := config.algo["_target_"], "algo._target_")
    if not (isinstance(cls, type) and issubclass(cls, Algorithm)):
        raise UsageError(f"algo._target_={target} is not a subclass of rlrun.Algorithm.")
    return cls


def with_action_encoding(config: RunConfig) -> RunConfig:
    """`env.action_encoding=auto`, settled if the algorithm takes only one kind of action."""
    cls = _algorithm_class(config)
    if config.env.action_encoding != "auto" or cls.needs is None or cls.for_discrete:
        return config
    env = dataclasses.replace(config.env, action_encoding="choices" if cls.needs == "discrete" else "rounded")
    return dataclasses.replace(config, env=env)


def checked_settings(config: RunConfig, discrete: bool = False) -> tuple[type[Algorithm[Any]], AlgorithmSettings]:
    given = dict(config.algo)
    name, target = given.pop("name"), given.pop("_target_")
    cls = _algorithm_class(config)
    cls = cls.for_discrete or cls if discrete else cls
    own = getattr(cls, "Settings", None)
    if not (isinstance(own, type) and issubclass(own, AlgorithmSettings)):
        raise UsageError(f"{target} needs `Settings = ...`: a class that extends rlrun.ReplaySettings, or its like.")
    if vars(own).get("__annotations__") and "__dataclass_fields__" not in vars(own):
        raise UsageError(f"The settings class {own.__name__} needs the decorator @rlrun.settings.")
    try:
        return cls, check(own, given, "algo.")
    except UsageError as error:
        if issubclass(own, ReplaySettings) and not given.keys() & {"n_step", "sampler"}:
            raise UsageError(f"{error} Add /family/replay to the defaults of {name}'s config.") from None
        raise


def build_algorithm(config: RunConfig, task: Task) -> Algorithm[Any]:
    cls, settings = checked_settings(config, task.discrete)
    _require_agents(config, cls, task)
    _require_data(config, cls, settings)
    if cls.plans:
        task = dataclasses.replace(task, model=open_model(config.env))
    _require_actions(config, cls.needs, task.actions)
    return cls(settings, task)


def _require_agents(config: RunConfig, cls: type[Algorithm[Any]], task: Task) -> None:
    name, env = config.algo["name"], config.env.id
    if task.team and not cls.multi_agent:
        others = "mappo, masac or qmix" if task.discrete else "mappo, masac or maddpg"
        raise UsageError(f"{name} trains one agent, and {env} has a team of {len(task.team)}. Try algo={others}.")
    if cls.multi_agent and not task.team:
        raise UsageError(
            f"{name} trains a team of agents, and {env} has one agent. Choose an environment of PettingZoo or VMAS, "
            "such as env=simple_spread or env=vmas_balance."
        )


def _require_data(config: RunConfig, cls: type[Algorithm[Any]], settings: AlgorithmSettings) -> None:
    name, has_dataset = config.algo["name"], config.dataset.id is not None
    if isinstance(settings, FineTuningSettings):
        if not config.pretrains:
            raise UsageError(f"{name} begins by learning from a dataset. Set dataset.id and train.pretrain_updates.")
        return
    if isinstance(settings, OfflineSettings) and not has_dataset:
        raise UsageError(f"{name} learns only from a dataset. Set dataset.id.")
    if has_dataset and not (cls.offline or isinstance(settings, OfflineSettings)):
        raise UsageError(f"{name} learns from its own steps, and takes no dataset.id. Try algo=iql, or algo=bc.")
    if config.train.pretrain_updates is not None:
        raise UsageError(f"{name} cannot go on online after a dataset, so it takes no train.pretrain_updates. odt can.")
    if has_dataset and config.train.updates is None:
        raise UsageError("A run that learns from a dataset needs a budget: set train.updates.")


def _require_actions(config: RunConfig, needs: str | None, actions: Actions) -> None:
    if isinstance(actions, DiscreteActions):
        kind, origin = "discrete", ""
    else:
        kind, origin = f"{'' if actions.bounded else 'un'}bounded continuous", actions.origin
    if needs in (None, kind):
        return
    other = "mappo" if config.env.id.startswith(TEAMS) else "ppo"
    fix = f"Choose another env, or another algo: {other} takes any actions."
    if needs == "discrete" and "combinations" in origin:
        kind = "too many"
    elif needs != "discrete" and kind != "discrete":
        fix = f"Give the action space the bounds that are useful (a huge one counts as none), or choose algo={other}."
    elif other == "mappo":
        fix += " Many such environments also take env.kwargs.continuous_actions=true or false."
    found = f"{kind}: {origin}" if origin else kind
    raise UsageError(f"{config.algo['name']} needs {needs} actions, and those of {config.env.id} are {found}. {fix}")
