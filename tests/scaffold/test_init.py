import json
import subprocess
from pathlib import Path

import pytest
import yaml

from rlrun.release.suite import load_suite
from rlrun.scaffold.scripts import find_script
from rlrun.scaffold.writing import SUITE, WORKFLOW, scaffold
from tests.support.program import rlrun, workflow_step

SCRIPT = """
import argparse, random
parser = argparse.ArgumentParser()
parser.add_argument("-s", "--seed", type=int)
parser.add_argument("--log-dir")
source, verbose = random.Random(parser.parse_args().seed), dict(verbose=1)
print(f"|    ep_rew_mean     | {{source.gauss({mean}, 2):.1f}}     |")
"""


def commit(mean, note=""):
    Path("my scripts").mkdir(exist_ok=True)
    Path("my scripts/train é.py").write_text(SCRIPT.format(mean=mean) + f"# {note}")
    for command in (["init", "-q"], ["add", "my scripts"], ["commit", "-qm", "A change"]):
        subprocess.run(["git", *command], check=True)
    return subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()


def test_from_init_to_a_caught_regression_and_its_commit():
    good = commit(200)
    assert "EDIT" not in rlrun("init").stdout + Path(SUITE).read_text()
    _, bad, _ = commit(200, "harmless"), commit(60), commit(60, "harmless")
    [check] = [
        step
        for step in yaml.safe_load(Path(WORKFLOW).read_text())["jobs"]["release-check"]["steps"]
        if step.get("name") == "Check"
    ]
    workflow_step(check["run"], expect=1, BASE=good)
    assert "regressed" in Path("summary.md").read_text()
    found = rlrun("bisect", "--good", good, "--bad", "HEAD", "--case", "train_é", "logger=none", "--json")
    assert json.loads(found.stdout)["commit"] == bad


def test_nothing_is_replaced_unasked():
    Path(SUITE).write_text("mine")
    assert "kept" in rlrun("init").stdout and Path(WORKFLOW).exists()
    assert "--force" in rlrun("init", expect=2).stderr and Path(SUITE).read_text() == "mine"
    rlrun("init", "--force")
    assert "EDIT" in Path(SUITE).read_text() and list(load_suite(Path(SUITE)).cases) == ["train"]


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("EvalCallback(env, log_path=out)", "**/evaluations.npz"),
        ("configure(out, ['stdout', 'csv'])", "**/progress.csv"),
        ("# EvalCallback(env, log_path=out)", "metrics.jsonl"),
    ],
)
def test_the_score_is_looked_for_where_the_script_puts_it(line, file, tmp_path):
    Path("plot.py").write_text("import argparse")
    Path("run.py").write_text(f"p.add_argument('env')\np.add_argument('--seed', required=True)\n{line}")
    scaffold(tmp_path, find_script(tmp_path))
    case = load_suite(Path(SUITE)).cases["run"]
    assert (case.command, case.score.file) == (("python", "run.py", "--seed", "{seed}"), file)
    assert "required arguments: env" in Path(SUITE).read_text()
