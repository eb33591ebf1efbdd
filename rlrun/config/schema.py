"""The settings of one run. Their defaults are in `configs/`."""

import dataclasses
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from rlrun.config.checking import NonNegative, NonNegativeInt, Positive, PositiveInt, check, settings, valid_name
from rlrun.config.dataset import DatasetSettings, is_file_name
from rlrun.config.launcher import LauncherSettings
from rlrun.config.logger import LoggerSettings
from rlrun.config.transforms import TransformSpec, read_transforms
from rlrun.errors import UsageError

Auto = Literal["auto"]
# What becomes of an integer Box of actions. None is how runs that were stored without the key read their actions:
# as with "choices", and with every finite bound taken literally.
ActionEncoding = Literal["auto", "choices", "rounded"] | None
MAX_RELEASE_LENGTH = 64  # wandb's limit for a tag


def _device_name(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ValueError("should be auto, cpu, cuda or cuda:N")
    return name


def _storable(kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(kwargs, allow_nan=False, default=str)
    except ValueError:
        raise ValueError("env.kwargs holds inf or nan, which run.json cannot store. Give a finite number.") from None
    return kwargs


def _transforms(items: list[Any]) -> list[Any]:
    read_transforms(items)
    return items


@settings
class EnvSettings:
    name: str
    id: str
    kwargs: Annotated[dict[str, Any], AfterValidator(_storable)]
    num_envs: PositiveInt
    max_episode_steps: PositiveInt | None
    normalize_observations: bool
    normalize_rewards: bool
    from_pixels: bool
    transforms: Annotated[list[Any], AfterValidator(_transforms)]
    workers: NonNegativeInt
    worker_timeout_seconds: Positive
    spec: str | None = None  # a Gymnasium EnvSpec as JSON, from a dataset, in place of the registry's for `id`
    action_encoding: ActionEncoding = None
    # A run that was stored without one of these two keys has None, and is read as it was trained: as with false.
    action_mask: bool | Auto | None = None
    find_images: bool | None = None
    global_state: bool | None = None  # of several agents. None reads one if there is one

    def __post_init__(self) -> None:
        if self.workers > self.num_envs:
            raise ValueError(
                f"env.workers={self.workers} needs env.num_envs to be as large, and it is {self.num_envs}."
            )

    def listed(self, *names: str) -> list[TransformSpec]:
        """The transforms of these kinds, in order. The two `normalize_*` keys are short for listing theirs."""
        short = [name for name in ("normalize_observations", "normalize_rewards") if getattr(self, name)]
        return [each for each in read_transforms([*self.transforms, *short]) if each.name in names]


@settings
class TrainSettings:
    frames: PositiveInt
    log_every: PositiveInt
    asynchronous: bool
    updates: PositiveInt | None = None  # the budget if, and only if, the run is offline
    pretrain_updates: PositiveInt | None = None  # on the dataset, after which the run goes on online


@settings
class EvalSettings:
    every: NonNegativeInt | None
    episodes: PositiveInt
    max_steps: PositiveInt
    greedy: bool = True


@settings
class CheckpointSettings:
    every_seconds: NonNegative | None
    keep: Literal["policy", "all"]


@settings
class VideoSettings:
    enabled: bool | Auto
    every: NonNegativeInt | None
    max_frames: PositiveInt
    skip: PositiveInt
    episodes: Annotated[PositiveInt, Field(le=16)]


@settings
class RunConfig:
    seed: NonNegativeInt
    device: Annotated[str, AfterValidator(_device_name)]
    threads: PositiveInt | Auto
    compile: bool | Auto
    run_dir: str | None
    release: Annotated[str, valid_name(MAX_RELEASE_LENGTH)] | None
    case: str | None
    algo: dict[str, Any]  # checked against the algorithm's own settings class, which needs torch
    env: EnvSettings
    train: TrainSettings
    eval: EvalSettings
    checkpoint: CheckpointSettings
    video: VideoSettings
    logger: LoggerSettings
    launcher: LauncherSettings
    dataset: DatasetSettings = DatasetSettings()

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "RunConfig":
        config = check(cls, values)
        for key in ("name", "_target_"):
            if not isinstance(config.algo.get(key), str):
                raise UsageError(f"The algorithm's config needs the key 'algo.{key}', as text.")
        if not config.offline:
            config = dataclasses.replace(config, train=dataclasses.replace(config.train, updates=None))
        if (name := config.dataset.id) is None:
            return config
        name = str(Path(name).expanduser().absolute()) if is_file_name(name) else name
        return dataclasses.replace(config, dataset=dataclasses.replace(config.dataset, id=name))

    @property
    def offline(self) -> bool:
        """Whether it learns from a dataset alone."""
        return self.dataset.id is not None and not self.pretrains

    @property
    def pretrains(self) -> bool:
        """Whether it learns from a dataset first, and then from its own steps."""
        return self.dataset.id is not None and self.train.pretrain_updates is not None

    @property
    def budget(self) -> int:
        return self.train.updates or self.train.frames

    @property
    def unit(self) -> str:
        """What the budget counts."""
        return "update" if self.offline else "frame"

    def to_dict(self) -> dict[str, Any]:
        """The config as JSON would give it back: tuples are lists."""
        return json.loads(json.dumps(dataclasses.asdict(self)))

    @property
    def case_name(self) -> str:
        """What the run is called in folders and in wandb: its `case`, or else algorithm and environment."""
        env = self.env.id if self.env.name == "custom" else self.env.name
        return self.case or f"{self.algo['name']}_{env}"
