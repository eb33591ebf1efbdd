"""Write the best settings as a config that `rlrun train` takes by itself, whatever the defaults become."""

import contextlib
import re
from typing import Any

import yaml

from rlrun.errors import UsageError
from rlrun.launch.monitor.listing import find_runs
from rlrun.runs.continuity import FREE_KEYS, SETTLED_KEYS
from rlrun.runs.files import write_output
from rlrun.runs.folder import RunFolder
from rlrun.runs.redaction import MASK, redact
from rlrun.tuning.opening import Search
from rlrun.tuning.study import Trial

# With no algorithm and no environment selected, none of their keys is merged into these.
_HEAD = """# @package _global_
# Trial {number} of a search by `rlrun tune`. To train with it: rlrun train --config-dir FOLDER tuned=best
defaults:
  - override /algo: null
  - override /env: null

"""


class _Text(str):
    """A value that is always quoted. OmegaConf reads more as numbers than PyYAML does, such as 1e3."""


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(_Text, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", str(text), '"'))


def config_text(config: dict[str, Any], number: int) -> str:
    """`config` is a run's, resolved. What belongs to that run alone is left out."""
    values = {key: value for key, value in redact(config).items() if key not in (*FREE_KEYS, "seed")}
    body = yaml.dump(_literal(values), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**31)
    return _HEAD.format(number=number) + body


def _literal(value: Any) -> Any:
    if isinstance(value, dict):
        return {key if str(key).isidentifier() else _Text(key): _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    if not isinstance(value, str):
        return value
    if MASK in value:  # a credential: `train` then asks for it
        return _Text("???")
    return _Text(re.sub(r"(\\*)\$\{", lambda found: 2 * found[1] + "\\${", value))


def write_best_config(search: Search, trial: Trial) -> None:
    config = search.maker.config(trial.point).to_dict()
    if ran := _as_it_ran(search, trial):  # rlrun's own defaults may have changed since the search began
        asked = {key: config[key] for key in SETTLED_KEYS} | {
            "dataset": config["dataset"] | {"id": ran["dataset"]["id"]}
        }
        config = ran | asked
    write_output(search.folder.best_file, config_text(config, trial.number))


def _as_it_ran(search: Search, trial: Trial) -> dict[str, Any] | None:
    for folder in find_runs(search.folder.final(trial.number)):
        with contextlib.suppress(UsageError):
            return RunFolder(folder).manifest().config
    return None
