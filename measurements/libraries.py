"""Other RL libraries: Pythons that have them on top of this environment's packages, and repositories of their code."""

import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

SB3 = ["stable-baselines3==2.9.2"]
SB3_NEEDS = ["pandas", "python-dateutil"]
CLEANRL = ["gymnasium==0.29.1", "tyro", "docstring-parser", "typeguard"]
# The first never scales squashed actions to their bounds.
FAULTY_SB3, MENDED_SB3 = ([f"stable-baselines3=={it}", "gymnasium==0.29.1", *SB3_NEEDS] for it in ("2.1.0", "2.2.1"))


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


def copy_sb3(scratch: Path, packages: list[str], folder: Path) -> None:
    source, target = site_packages(scratch, packages) / "stable_baselines3", folder / "stable_baselines3"
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))


def commit(folder: Path, message: str = "A trial") -> None:
    identity = ["-c", "user.name=rlrun", "-c", "user.email=rlrun@localhost"]
    for arguments in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", message]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)
