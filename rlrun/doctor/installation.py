"""What this machine has for rlrun. Nothing here contacts wandb's server."""

import importlib.util
import netrc
import os
import platform
import shutil
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import torch

from rlrun import __version__
from rlrun.doctor.diagnosis import Diagnosis
from rlrun.envs import gl
from rlrun.errors import EXTRAS, RlrunError, install_line
from rlrun.launch.slurm.client import Slurm
from rlrun.native.compiler import compiler_version
from rlrun.runs.provenance import hardware, package_versions
from rlrun.training.device import gpu_problem


def diagnose() -> list[Diagnosis]:
    return [_versions(), _gpu(), _compiler(), _gl(), _slurm(), _wandb(), *map(_extra, EXTRAS)]


def _versions() -> Diagnosis:
    versions, machine = package_versions(), hardware()
    listed = ", ".join(
        f"{name} {versions[name]}" for name in ("python", "torch", "gymnasium", "jax") if name in versions
    )
    where = f"{machine['host']}, {platform.platform(terse=True)}, {machine['cores']} cores of {machine['cpu']}"
    return Diagnosis("machine", "ok", f"{where}; rlrun {__version__}, {listed}")


def _gpu() -> Diagnosis:
    try:
        count = torch.cuda.device_count()
        problems = (f"GPU {it}: " * (count > 1) + found for it in range(count or 1) if (found := gpu_problem(it)))
        problem = next(problems, None)
    except RuntimeError as error:
        return Diagnosis("GPU", "missing", str(error).partition("\n")[0], "See what fills it with nvidia-smi.")
    if problem is None:
        names = ", ".join(map(torch.cuda.get_device_name, range(torch.cuda.device_count())))
        free, total = (size / 2**30 for size in torch.cuda.mem_get_info(0))
        return Diagnosis("GPU", "ok", f"{names}; CUDA {torch.version.cuda}; {free:.0f} of {total:.0f} GiB free")
    if torch.backends.cuda.is_built():
        return Diagnosis("GPU", "missing", problem, "Check nvidia-smi, and CUDA_VISIBLE_DEVICES.")
    fix = "If there is a GPU, install a CUDA build of torch: https://pytorch.org/get-started"
    return Diagnosis("GPU", "missing", problem, fix)


def _compiler() -> Diagnosis:
    if version := compiler_version():
        return Diagnosis("compiler", "ok", version)
    return Diagnosis("compiler", "missing", "none, so runs are eager and slower", "Install g++, or set CXX.")


def _gl() -> Diagnosis:
    if importlib.util.find_spec("mujoco") is None:
        return Diagnosis("GL", "missing", "not tried: only MuJoCo and Brax need it", install_line("mujoco"))
    try:
        return Diagnosis("GL", "ok", f"MuJoCo renders with {gl.backend()}")
    except RlrunError as error:
        cause, _, fix = str(error).partition(": ")
        return Diagnosis("GL", "missing", cause, f"{fix[0].upper()}{fix[1:]}.")


def _slurm() -> Diagnosis:
    if shutil.which("sbatch") is None:
        return Diagnosis(
            "Slurm", "missing", "no sbatch", "Use a login node, or try slurm/cluster.sh from rlrun's repository."
        )
    try:
        slurm = Slurm()
        partitions, version = slurm.call("sinfo", "--noheader", "--format=%P").split(), slurm.call("sinfo", "--version")
        accounting = "with" if slurm.site().accounting else "without"
    except RlrunError as error:
        return Diagnosis("Slurm", "missing", str(error).splitlines()[0], "Check `scontrol ping`, and SLURM_CONF.")
    return Diagnosis("Slurm", "ok", f"{version.strip()}, {accounting} accounting; partitions: {', '.join(partitions)}")


def _wandb() -> Diagnosis:
    host = urlsplit(os.environ.get("WANDB_BASE_URL") or "https://api.wandb.ai").netloc.rpartition("@")[2]
    source = next((name for name in ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE") if os.environ.get(name)), None)
    with suppress(OSError, RuntimeError, netrc.NetrcParseError):
        file = Path(os.environ.get("NETRC") or "~/.netrc").expanduser()
        source = source or (str(file) if host in netrc.netrc(file).hosts else None)
    if source:
        return Diagnosis("wandb", "ok", f"a key for {host} is in {source}")
    return Diagnosis("wandb", "missing", "not logged in, so runs are logged offline", "wandb login")


def _extra(name: str) -> Diagnosis:
    if importlib.util.find_spec(EXTRAS[name]) is None:
        return Diagnosis(name, "missing", "this extra is not installed", install_line(name))
    return Diagnosis(name, "ok", "this extra is installed")
