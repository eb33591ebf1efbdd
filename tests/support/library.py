"""A tiny RL library in a git repository of its own, whose script reports scores in milliseconds."""

import json
import subprocess
import textwrap
from pathlib import Path

import pytest

from rlrun.cli.app import build_app
from rlrun.errors import RlrunError
from tests.support.program import rlrun

SCRIPT = """
import json, os, random, signal, sys, time
import toylib

seed, out = int(sys.argv[1]), sys.argv[2]
outside = float(os.environ.get("TOY_OUTSIDE", 1))  # stands for a dependency
score = toylib.MEAN * outside + random.Random(seed).gauss(0, 2)
stopped = []
signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))  # it then saves, and exits as if it were done
if calls := os.environ.get("TOY_CALLS"):
    with open(calls, "a") as file:
        file.write(f"{toylib.MEAN} {seed}\\n")
while not os.path.exists(os.environ.get("TOY_GATE", ".")) and not stopped:
    time.sleep(0.02)
score *= not stopped
with open(f"{out}/metrics.jsonl", "w") as file:
    for step in range(1, 5):
        file.write(json.dumps({"frames": 100 * step, "eval/return": score * step / 4}) + "\\n")
"""

SUITE = """
seeds: 3
cases:
  toy:
    command: [python, train.py, "{seed}", "{out}"]
"""
TWO_CASES = SUITE + '  other:\n    command: [python, train.py, "{seed}", "{out}"]\n'


class Library:
    def __init__(self, root: Path, suite=SUITE, package="toylib"):
        self.root, self.package = root / "the library", package
        self._calls = root / "calls"
        self.write("train.py", SCRIPT)
        self.write("rlrun-suite.yaml", suite)
        self.set_mean(100)
        self.git("init", "-q", "-b", "main")

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(textwrap.dedent(text))

    def set_mean(self, mean):
        self.write(f"{self.package}/__init__.py", f"MEAN = {mean}\n")

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.root, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def commit(self, tag=None):
        self.git("add", "--", ".", ":!runs", ":!releases")
        self.git("commit", "-q", "--allow-empty", "-m", tag or "A change")
        if tag:
            self.git("tag", tag)
        return self.git("rev-parse", "HEAD")

    @property
    def environ(self):
        return {"TOY_CALLS": str(self._calls)}

    def run(self, tag, *arguments, expect=0, env=None, logger="none"):
        arguments = ["release-check", "--tag", tag, *arguments, f"logger={logger}"]
        return rlrun(*arguments, expect=expect, cwd=self.root, env=self.environ | (env or {}))

    def check(self, tag, *arguments, **options):
        """The record that the check prints."""
        return json.loads(self.run(tag, "--json", *arguments, **options).stdout)

    def record(self, tag):
        return json.loads((self.root / "releases" / f"{tag}.json").read_text())

    def calls(self):
        """One "mean seed" for each time that the script has run."""
        return self._calls.read_text().splitlines() if self._calls.exists() else []


class InProcess(Library):
    """The same without a process for rlrun itself, which is most of a toy check's time."""

    def __init__(self, root, monkeypatch, capsys, suite=SUITE):
        super().__init__(root, suite)
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def rlrun(self, *arguments, expect=0, env=None):
        arguments, error = list(map(str, arguments)), ""
        with self._monkeypatch.context() as patch:
            patch.chdir(self.root)
            for name, value in (self.environ | (env or {})).items():
                patch.setenv(name, value)
            try:
                code = build_app(arguments)(args=arguments, standalone_mode=False) or 0
            except RlrunError as refusal:
                code, error = refusal.exit_code, str(refusal)
        printed = self._capsys.readouterr()
        assert expect is None or code == expect, f"exit {code}\n{printed.out}\n{printed.err}{error}"
        return subprocess.CompletedProcess(arguments, code, printed.out, printed.err + error)

    def run(self, tag, *arguments, expect=0, env=None, logger="none"):
        """Runs go one at a time, so that their number does not depend on the machine's cores."""
        place = [f"logger={logger}", "launcher.max_parallel=1"]
        return self.rlrun("release-check", "--tag", tag, *arguments, *place, expect=expect, env=env)


def scores(record, name="toy"):
    return record["cases"][name]["scores"]


def about(value, count=3):
    return pytest.approx([value] * count, abs=10)


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    return InProcess(tmp_path, monkeypatch, capsys)
