"""What this machine has for rlrun. Nothing here contacts wandb's server."""

import importlib.util
import netrc
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import torch

from rlrun.envs import gl
from rlrun.errors import EXTRAS, RlrunError, install_line
from rlrun.launch.slurm.client import Slurm
from rlrun.native.compiler import compiler_version


@dataclass(frozen=True)
class Diagnosis:
    name: str
    ok: bool
    detail: str
    fix: str | None = None


def diagnose() -> list[Diagnosis]:
    return [_gpu(), _compiler(), _gl(), _slurm(), _wandb(), *map(_extra, EXTRAS)]


def _gpu() -> Diagnosis:
    if torch.cuda.is_available():
        return Diagnosis("GPU", True, ", ".join(map(torch.cuda.get_device_name, range(torch.cuda.device_count()))))
    if torch.version.cuda is None:
        fix = "If there is a GPU, install a CUDA build of torch: https://pytorch.org/get-started"
        return Diagnosis("GPU", False, f"torch {torch.__version__} is built for the CPU only", fix)
    return Diagnosis("GPU", False, "torch sees none", "Check nvidia-smi, and CUDA_VISIBLE_DEVICES.")


def _compiler() -> Diagnosis:
    if version := compiler_version():
        return Diagnosis("compiler", True, version)
    return Diagnosis("compiler", False, "none, so runs are eager and slower", "Install g++, or set CXX.")


def _gl() -> Diagnosis:
    if importlib.util.find_spec("mujoco") is None:
        return Diagnosis("GL", False, "not tried: only MuJoCo and Brax need it", install_line("mujoco"))
    try:
        return Diagnosis("GL", True, f"MuJoCo renders with {gl.backend()}")
    except RlrunError as error:
        cause, _, fix = str(error).partition(": ")
        return Diagnosis("GL", False, cause, f"{fix[0].upper()}{fix[1:]}.")


def _slurm() -> Diagnosis:
    if shutil.which("sbatch") is None:
        return Diagnosis(
            "Slurm", False, "no sbatch", "Use a login node, or try slurm/cluster.sh from rlrun's repository."
        )
    try:
        partitions = Slurm().call("sinfo", "--noheader", "--format=%P").split()
    except RlrunError as error:
        return Diagnosis("Slurm", False, str(error).splitlines()[0], "Check `scontrol ping`, and SLURM_CONF.")
    return Diagnosis("Slurm", True, f"partitions: {', '.join(partitions)}")


def _wandb() -> Diagnosis:
    host = urlsplit(os.environ.get("WANDB_BASE_URL") or "https://api.wandb.ai").netloc.rpartition("@")[2]
    source = next((name for name in ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE") if os.environ.get(name)), None)
    with suppress(OSError, RuntimeError, netrc.NetrcParseError):
        file = Path(os.environ.get("NETRC") or "~/.netrc").expanduser()
        source = source or (str(file) if host in netrc.netrc(file).hosts else None)
    if source:
        return Diagnosis("wandb", True, f"a key for {host} is in {source}")
    return Diagnosis("wandb", False, "not logged in, so runs are logged offline", "wandb login")


def _extra(name: str) -> Diagnosis:
    if importlib.util.find_spec(EXTRAS[name]) is None:
        return Diagnosis(name, False, "this extra is not installed", install_line(name))
    return Diagnosis(name, True, "this extra is installed")
