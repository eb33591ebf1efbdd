"""Compose a config whose environment is named by a dataset that may still have to be downloaded."""

from collections.abc import Sequence
from pathlib import Path

from rlrun.config.compose import load_config
from rlrun.config.dataset import recorded_env
from rlrun.config.schema import RunConfig


def complete_config(overrides: Sequence[str], config_dirs: Sequence[Path] = ()) -> RunConfig:
    return completed(load_config(overrides, config_dirs), overrides, config_dirs)


def completed(config: RunConfig, overrides: Sequence[str], config_dirs: Sequence[Path]) -> RunConfig:
    """`config`, which those overrides gave. It is composed again if its dataset first had to be fetched."""
    if config.dataset.id is None or recorded_env(config.dataset.id):
        return config
    from rlrun.datasets.opening import open_dataset

    open_dataset(config.dataset.id)
    return load_config(overrides, config_dirs)
