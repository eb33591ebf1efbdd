"""How much memory this process may use."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")


def memory_limit() -> int:
    """Bytes: the machine's, or less if a container or a Slurm job sets a limit. What others use now is not counted."""
    limits = [psutil.virtual_memory().total]
    if (megabytes := os.environ.get("SLURM_MEM_PER_NODE", "")).isdecimal() and int(megabytes):
        limits.append(int(megabytes) * 2**20)
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            root, name = (_CGROUPS / "memory", "memory.limit_in_bytes") if controllers else (_CGROUPS, "memory.max")
            if controllers in ("", "memory"):
                for level in (Path(group), *Path(group).parents):
                    with suppress(OSError, ValueError):  # "max"
                        limits.append(int((root / str(level).lstrip("/") / name).read_text()))
    return min(limits)
