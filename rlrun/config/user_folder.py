"""Hydra's source for a `--config-dir`, whose files are read and limited as a suite is."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, ListConfig, OmegaConf

from rlrun.config.interpolations import reference_excess
from rlrun.config.limits import MAX_CONFIG_VALUES
from rlrun.config.yaml_file import check_yaml, read_yaml_text, syntax_error
from rlrun.errors import UsageError

MAX_INCLUDED = 200  # files, each counted as often as `defaults` lists lead to it


class UserFolder(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "rlrun"

    def load_config(self, config_path: str) -> ConfigResult:
        text, config = read_config(path := Path(self.path, self._normalize_file_name(config_path)))
        self._refuse_many_included(path, config)
        return ConfigResult(self.provider, self.full_path(), config, self._get_header_dict(text[:512]))

    def _refuse_many_included(self, first: Path, config: DictConfig | ListConfig) -> None:
        """`defaults` lists can loop, and multiply as aliases do."""
        included = {first: list(self._included(first, config))}
        unseen = [first]
        for _ in range(MAX_INCLUDED):
            if (path := unseen.pop()) not in included:
                included[path] = list(self._included(path, read_config(path)[1]))
            if not (unseen := unseen + included[path]):
                return
        raise UsageError(
            f"{first}: its `defaults` form a loop, or lead to more than the limit of {MAX_INCLUDED} files."
        )

    def _included(self, path: Path, config: DictConfig | ListConfig) -> Iterator[Path]:
        """The files of this folder that a config's `defaults` name, as `file@package` or as `group: options`."""
        plain = OmegaConf.to_container(config)
        defaults = plain.get("defaults") if isinstance(plain, dict) else None
        for default in defaults if isinstance(defaults, list) else ():
            for key, options in default.items() if isinstance(default, dict) else [(default, "")]:
                name = str(key).removeprefix("optional ").partition("@")[0]
                place = f"{self.path}{name}" if name.startswith("/") else f"{path.parent}/{name}"
                for option in options if isinstance(options, list) else [options]:
                    file = self._normalize_file_name(os.path.normpath(f"{place}/{option}"))
                    yield from map(Path, filter(os.path.isfile, [file]))


def read_config(path: Path) -> tuple[str, DictConfig | ListConfig]:
    check_yaml(path, text := read_yaml_text(path, "config"), "config", MAX_CONFIG_VALUES)
    if excess := reference_excess(text):
        raise UsageError(f"{path} {excess}")
    try:
        return text, OmegaConf.load(io.StringIO(_with_times_quoted(text)))
    except yaml.MarkedYAMLError as error:
        raise syntax_error(path, text, error) from None
    except (OSError, ValueError) as error:  # a lone number, or one of thousands of digits
        raise UsageError(f"{path} should hold `key: value` lines: {str(error).splitlines()[0]}.") from None


def _with_times_quoted(text: str) -> str:
    """YAML 1.1 reads 1:00:00 as the number 3600, which sbatch would take for minutes."""
    scalars = [it for it in yaml.scan(text, yaml.SafeLoader) if isinstance(it, yaml.ScalarToken) and it.plain]
    for scalar in reversed(scalars):
        if re.fullmatch(r"\d+(:\d\d?)+", scalar.value):
            text = f'{text[: scalar.start_mark.index]}"{scalar.value}"{text[scalar.end_mark.index :]}'
    return text


def search_path(folders: tuple[Path, ...]) -> str:
    """The override that has Hydra look in `folders` too."""
    Plugins.instance().register(UserFolder)
    quoted = (f"'{UserFolder.scheme()}://" + str(folder).replace("'", "\\'") + "'" for folder in folders)
    return f"hydra.searchpath=[{','.join(quoted)}]"
