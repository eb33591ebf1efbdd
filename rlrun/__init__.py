"""Run reinforcement-learning experiments, and check releases for regressions.

The names here are the public ones. Each is imported on first use, so that `import rlrun` costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "api": ("Run", "compare", "load_metrics", "load_policy", "load_run", "make_env", "train"),
    "training.inference.policy": ("Policy",),
    "release.record.model": ("Record",),
    "errors": ("NoAnswerError", "RlrunError", "UsageError"),
    "algorithms.base": ("Algorithm", "Noise", "Task"),
    "algorithms.settings": ("OfflineSettings", "OnPolicySettings", "ReplaySettings"),
    "config.checking": ("settings",),
    "nn.adam": ("Adam",),
    "nn.networks": ("Network", "follow", "polyak_update", "target_of"),
    "envs.batched": ("BatchedEnv", "Transform"),
    "envs.rendering": ("RenderTransform",),
    "envs.recorder": ("VideoRecorder",),
    "data.buffer": ("ReplayBuffer",),
    "data.storage": ("ListStorage", "MemmapStorage", "TensorStorage"),
    "data.samplers": ("PrioritizedSampler", "SliceSampler", "UniformSampler", "WithoutReplacementSampler"),
    "datasets.opening": ("open_dataset",),
    "datasets.buffers": ("dataset_buffer",),
    "data.map": ("TensorDictMap",),
    "data.hashes": ("BitsHash", "ExactHash", "ProjectionHash"),
    "data.forest": ("Forest",),
    "data.tree": ("Tree",),
    "report.tree": ("plot_tree",),
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}

if TYPE_CHECKING:
    from rlrun.algorithms.base import Algorithm as Algorithm, Noise as Noise, Task as Task
    from rlrun.algorithms.settings import (
        OfflineSettings as OfflineSettings,
        OnPolicySettings as OnPolicySettings,
        ReplaySettings as ReplaySettings,
    )
    from rlrun.api import (
        Run as Run,
        compare as compare,
        load_metrics as load_metrics,
        load_policy as load_policy,
        load_run as load_run,
        make_env as make_env,
        train as train,
    )
    from rlrun.config.checking import settings as settings
    from rlrun.data.buffer import ReplayBuffer as ReplayBuffer
    from rlrun.data.forest import Forest as Forest
    from rlrun.data.hashes import BitsHash as BitsHash, ExactHash as ExactHash, ProjectionHash as ProjectionHash
    from rlrun.data.map import TensorDictMap as TensorDictMap
    from rlrun.data.samplers import (
        PrioritizedSampler as PrioritizedSampler,
        SliceSampler as SliceSampler,
        UniformSampler as UniformSampler,
        WithoutReplacementSampler as WithoutReplacementSampler,
    )
    from rlrun.data.storage import (
        ListStorage as ListStorage,
        MemmapStorage as MemmapStorage,
        TensorStorage as TensorStorage,
    )
    from rlrun.data.tree import Tree as Tree
    from rlrun.datasets.buffers import dataset_buffer as dataset_buffer
    from rlrun.datasets.opening import open_dataset as open_dataset
    from rlrun.envs.batched import BatchedEnv as BatchedEnv, Transform as Transform
    from rlrun.envs.recorder import VideoRecorder as VideoRecorder
    from rlrun.envs.rendering import RenderTransform as RenderTransform
    from rlrun.errors import NoAnswerError as NoAnswerError, RlrunError as RlrunError, UsageError as UsageError
    from rlrun.nn.adam import Adam as Adam
    from rlrun.nn.networks import (
        Network as Network,
        follow as follow,
        polyak_update as polyak_update,
        target_of as target_of,
    )
    from rlrun.release.record.model import Record as Record
    from rlrun.report.tree import plot_tree as plot_tree
    from rlrun.training.inference.policy import Policy as Policy
else:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'rlrun' has no attribute {name!r}")
        return getattr(importlib.import_module(f"rlrun.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
