"""Turn C++ source into a loaded library, through the cache."""

import ctypes
import functools
import hashlib
import json
import logging
import os
import platform
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from rlrun.native.cache import CompileCache
from rlrun.runs.provenance import cpu_info

log = logging.getLogger(__name__)

_LIBRARY, _SOURCE = "program.so", "program.cpp"
_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-pipe", "-w")


class CompilerError(Exception):
    pass


def _compiler() -> str | None:
    return shutil.which(os.environ.get("CXX") or ("clang++" if platform.system() == "Darwin" else "g++"))


@functools.cache
def compiler_version() -> str | None:
    """The C++ compiler's version, or None if there is none."""
    if (path := _compiler()) is None:
        return None
    done = subprocess.run([path, "--version"], capture_output=True, text=True)
    return done.stdout.partition("\n")[0] if done.returncode == 0 else None


def library_key(source: str, flags: Sequence[str]) -> str:
    """It is made of the source itself, so whatever Python ran, an entry is never stale."""
    cpu = cpu_info()
    machine = [cpu.get(name) for name in ("model name", "cpu family", "model", "flags", "Features")]
    identity = [source, [*_FLAGS, *flags], compiler_version(), platform.machine(), platform.libc_ver(), machine]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:40]


def load_library(name: str, source: str, flags: Sequence[str]) -> ctypes.CDLL:
    """`name` is for the log. May raise `CompilerError`."""

    def build(folder: Path) -> None:
        if (compiler := _compiler()) is None:
            raise CompilerError("there is no C++ compiler")
        log.info("Compiling %s. Later runs reuse it.", name)
        (folder / _SOURCE).write_text(source, encoding="utf-8")
        command = [compiler, *_FLAGS, *flags, _SOURCE, "-o", _LIBRARY]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            errors = (line for line in done.stderr.splitlines() if "error" in line)
            raise CompilerError(next(errors, f"the C++ compiler ended with exit code {done.returncode}"))

    with CompileCache.from_environment().unpacked(library_key(source, flags), build) as folder:
        return ctypes.CDLL(str(folder / _LIBRARY))
