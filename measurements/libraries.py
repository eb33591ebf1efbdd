"""Pythons that have other RL libraries, on top of this environment's packages."""

import site
import subprocess
import sys
import venv
from pathlib import Path

SB3 = ["stable-baselines3==2.9.2"]
SB3_NEEDS = ["pandas", "python-dateutil"]
CLEANRL = ["gymnasium==0.29.1", "tyro", "docstring-parser", "typeguard"]


def site_packages(scratch: Path, packages: list[str]) -> Path:
    """Of a Python that has these, and after them all of this one's."""
    folder = scratch / "environments" / "+".join(packages)
    packages_folder = folder / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
    if not (link := packages_folder / "outer.pth").exists():
        venv.create(folder, symlinks=True)
        pip = [sys.executable, "-m", "pip", "install", "-qq", "--no-deps", "--target", packages_folder]
        subprocess.run([*pip, *packages], check=True)
        link.write_text(site.getsitepackages()[0])
    return packages_folder


def python_with(scratch: Path, packages: list[str] | None) -> Path:
    return site_packages(scratch, packages).parents[2] / "bin" / "python" if packages else Path(sys.executable)
