"""Register the probe environment as soon as a script, or any worker that it starts, has imported Gymnasium.

This folder is first on the script's PYTHONPATH, so Python runs this file at start-up. Importing Gymnasium here would
come before a script's own changes to `sys.path` and to the thread variables. It runs on Python 3.9 and later.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


class _AfterGymnasium:
    """A finder that has the usual ones find Gymnasium, and adds one step to its loader."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name != "gymnasium" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_register(module: ModuleType) -> None:
                load(module)
                importlib.import_module("rlrun_probe_env").register()

            spec.loader.exec_module = load_and_register  # type: ignore[method-assign]
        return spec


def _run_hidden_sitecustomize() -> None:
    others = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.meta_path.insert(0, _AfterGymnasium())
_run_hidden_sitecustomize()
