"""Find the benchmarks of the working tree, or of a snapshot."""

import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from rlrun.bench.process import Side
from rlrun.errors import UsageError, require_extra
from rlrun.git import project_root
from rlrun.launch.snapshot.freeze import Snapshot
from rlrun.release.trials import imports
from rlrun.runs.provenance import code_version

log = logging.getLogger(__name__)

DEVICE_VARIABLE = "RLRUN_BENCH_DEVICE"
OWN = "rlrun/benchmarks"
USUAL = "benchmarks"


def default_targets(root: Path) -> list[str]:
    """rlrun's own benchmarks in rlrun's repository, and else the folder `benchmarks` if it has pytest's files."""
    if (root / OWN).is_dir():
        return [OWN]
    files = (path for pattern in ("test_*.py", "*_test.py", "bench_*.py") for path in (root / USUAL).rglob(pattern))
    return [USUAL] if any(files) else []


def targets_in(root: Path, given: Sequence[Path]) -> list[str]:
    """The files or folders to compare, from the repository's root."""
    require_extra("bench", "rlrun bench")
    targets = [os.path.relpath(path.resolve(), root) for path in given] or default_targets(root)
    if not targets:
        raise UsageError(f"{root} has no benchmarks to compare. Put pytest-benchmark tests in {USUAL}/.")
    for path, target in zip(given, targets, strict=False):
        if Path(target).parts[:1] == ("..",):
            raise UsageError(f"{path} is outside the repository, so no commit holds it.")
    return targets


def snapshot_side(name: str, snapshot: Snapshot, targets: Sequence[str], device: str) -> Side:
    held = tuple(snapshot.code / target for target in targets if (snapshot.code / target).exists())
    if not held:
        log.warning("%s does not have %s, or git ignores it.", name, ", ".join(targets))
    variables = snapshot.variables() | {DEVICE_VARIABLE: device}
    # In a layout other than flat or src/, an installed copy would be timed for both commits.
    own = imports.own_packages(snapshot.code)
    found = imports.import_probe([sys.executable], list(own), "", snapshot.code, os.environ | variables).origins
    for package, origins in found.items():
        if origins and not Path(origins[0]).is_relative_to(snapshot.code.resolve()):
            variables["PYTHONPATH"] = f"{(snapshot.code / own[package]).parent}{os.pathsep}{variables['PYTHONPATH']}"
    return Side(name, snapshot.version.commit, snapshot.code, held, variables)


def side_in_place(given: Sequence[Path], device: str) -> Side:
    """With nothing to compare, no snapshot is needed. Where there are no others, the benchmarks are rlrun's."""
    require_extra("bench", "rlrun bench")
    root = project_root()
    targets = [path.absolute() for path in given] or [root / target for target in default_targets(root)]
    first = [str(path) for path in (root, root / "src") if path.is_dir()]
    python_path = os.pathsep.join(filter(None, (*first, os.environ.get("PYTHONPATH"))))
    variables = {"PYTHONPATH": python_path, DEVICE_VARIABLE: device}
    own = Path(__file__).parents[2] / OWN
    return Side("the working tree", code_version(root).commit, root, tuple(targets or [own]), variables)
