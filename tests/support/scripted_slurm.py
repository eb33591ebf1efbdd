"""Programs in the place of Slurm's, which give prepared replies and note how they were called."""

import json
import os
from pathlib import Path

from tests.support.program import CHECKOUT

RECORDED = {
    f"{path.stem} {site}": replies
    for path in sorted((CHECKOUT / "tests/fixtures/slurm").glob("*.json"))
    for site, replies in json.loads(path.read_text()).items()
}

_PROGRAM = """#!/bin/sh
echo "${0##*/} $* ${SLURM_CLUSTERS:+@$SLURM_CLUSTERS}" >> "${0%/*}/calls"
if [ -s "$0.errors" ]; then head -n 1 "$0.errors" >&2; sed -i 1d "$0.errors"; exit 1; fi
cat "$0.reply"
"""


class ScriptedSlurm:
    def __init__(self, monkeypatch, replies):
        """`replies` has what each program prints, by its name."""
        self._home = Path("scripted").absolute()
        self._home.mkdir()
        for name in ("squeue", "sacct", "scontrol", "scancel", "sinfo", "sbatch", "srun"):
            (self._home / name).write_text(_PROGRAM)
            (self._home / name).chmod(0o755)
            self.reply(name, replies.get(name, ""))
        (self._home / "calls").touch()
        monkeypatch.setenv("PATH", f"{self._home}:{os.environ['PATH']}")
        monkeypatch.setenv("SLURM_CONF", str(self._home / "calls"))  # it only has to exist

    def reply(self, program, text):
        (self._home / f"{program}.reply").write_text(text)

    def fail(self, program, error, times=1):
        (self._home / f"{program}.errors").write_text(f"{error}\n" * times)

    def calls(self, program):
        return [line for line in (self._home / "calls").read_text().splitlines() if line.startswith(program)]
