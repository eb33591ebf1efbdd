"""Call the hooks in $RLRUN_HOOKS, in a script and in every worker that it starts.

This folder is first on the script's PYTHONPATH, so Python runs this file at start-up. A hook waits until the script
has imported its module: an import from here would come before the script's own changes to `sys.path` and to the thread
variables. It runs on Python 3.9 and later.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import pkgutil
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


class _AfterImport:
    """A finder that has the usual ones find a module, and adds one step to its loader."""

    def __init__(self, hooks: dict[str, str]) -> None:
        self._hooks, self._searching = hooks, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name not in self._hooks or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_call(module: ModuleType) -> None:
                load(module)
                pkgutil.resolve_name(self._hooks[name])()

            spec.loader.exec_module = load_and_call  # type: ignore[method-assign]
        return spec


def _run_hidden_sitecustomize() -> None:
    others = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _install(hooks: dict[str, str]) -> None:
    for name in hooks.keys() & sys.modules.keys():
        pkgutil.resolve_name(hooks[name])()
    sys.meta_path.insert(0, _AfterImport(hooks))


_install(json.loads(os.environ.get("RLRUN_HOOKS", "{}")))
_run_hidden_sitecustomize()
