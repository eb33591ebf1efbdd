"""Find the folders that Python imports from and that someone may edit."""

import importlib.metadata
import importlib.util
import json
import os
import site
import sys
from pathlib import Path


def editable_roots() -> dict[Path, list[str] | None]:
    """Each such folder, with the names that it provides, or None where all of it can be imported.

    They come from PYTHONPATH, from .pth files, and from the import hooks of editable installs.
    """
    sites = [Path(folder) for folder in (*site.getsitepackages(), site.getusersitepackages())]
    entries = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    for file in sorted(file for folder in sites for file in folder.glob("*.pth")):
        entries += [file.parent / line for line in file.read_text(errors="replace").splitlines() if line in sys.path]
    roots: dict[Path, list[str] | None] = {entry.resolve(): None for entry in entries if _is_source_folder(entry)}
    for file in sorted(file for folder in sites for file in folder.glob("*.dist-info/direct_url.json")):
        if not json.loads(file.read_text()).get("dir_info", {}).get("editable"):
            continue
        for name in (importlib.metadata.Distribution.at(file.parent).read_text("top_level.txt") or "").split():
            spec = importlib.util.find_spec(name) if name.isidentifier() else None
            if spec and spec.origin:
                place = Path(spec.origin).resolve()
                place = place.parent if spec.submodule_search_locations else place
                if (names := roots.setdefault(place.parent, [])) is not None:
                    names.append(place.name)
    return roots


def _is_source_folder(folder: Path) -> bool:
    """Not a folder of installed packages, which is what a cluster's `module load` puts on PYTHONPATH."""
    installed = {"site-packages", "dist-packages"}.intersection(folder.parts) or any(folder.glob("*.dist-info"))
    return folder.is_dir() and not installed
