"""What the shell offers for `key=value` arguments."""

import itertools
import os
from pathlib import Path

_GROUPS = ("algo", "env", "logger", "launcher")


def complete_override(incomplete: str) -> list[str]:
    """Keys, and the choices of a group."""
    from rlrun.config.compose import choices, load_config
    from rlrun.config.flat import flatten
    from rlrun.errors import RlrunError

    # bash splits a word at "=", and replaces only what follows it.
    words = os.environ.get("COMP_WORDS", "").split()[: int(os.environ.get("COMP_CWORD", 0)) + 1]
    before = words[:-1] if incomplete and incomplete != "=" else words
    typed = " ".join(words or [os.environ.get("_TYPER_COMPLETE_ARGS", "")]).replace(" = ", "=").split()
    dirs = [Path(path) for flag, path in itertools.pairwise(typed) if flag == "--config-dir"]
    if len(before) > 1 and before[-1] == "=":
        return [name for name in choices(before[-2], dirs) if name.startswith(incomplete.lstrip("="))]
    if "=" in incomplete:
        key = incomplete.partition("=")[0]
        return [f"{key}={name}" for name in choices(key, dirs) if f"{key}={name}".startswith(incomplete)]
    try:
        config = load_config([word for word in typed if word.partition("=")[0] in _GROUPS and "=" in word], dirs)
    except RlrunError:
        config = load_config([])
    keys = [*_GROUPS, *(key for key in flatten(config.to_dict()) if not key.endswith(("_target_", ".name")))]
    return [f"{key}=" for key in keys if key.startswith(incomplete)]
