"""The guides to training, typed as a reader would, do what they promise."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from rlrun import load_run
from tests.support.cluster import ON_THE_CLUSTER, cluster, shared_cluster  # noqa: F401
from tests.support.docs import prose, run_guide
from tests.support.program import CHECKOUT

PROJECT = Path("my project é")


def test_train():
    PROJECT.mkdir()
    said, first = run_guide("guides/train.md", cwd=PROJECT), PROJECT / "runs/first"
    files = re.findall(r"^\| `([\w/]+\.\w+)` \|", prose("guides/train.md"), re.MULTILINE)
    assert len(files) == 6 and all((first / name).stat().st_size for name in files)
    assert load_run(first).score > 400 and float(re.search(r"my episode: (\S+)", said)[1]) > 200
    assert "lr: 0.0005" in said and "over 20 episodes" in said

    assert re.search(r"algo.lr=0.001 +1 .* best +3\nalgo.lr=1e-05 +2 .* worse +3", said)
    assert (PROJECT / "runs/rates/rank.svg").exists()

    saved = re.search(r"saved at frame ([\d,]+)\.", said)[1]
    assert f"Resuming ppo_cartpole at frame {saved} " in said and "after 150,016 frames" in said


def test_write_an_algorithm():
    said = run_guide("guides/write-an-algorithm.md", cwd=shutil.copytree(CHECKOUT / "examples/own-project", PROJECT))
    assert load_run(PROJECT / "runs/soft_q").score > -7 and "time_limit: pass" in said
    assert (PROJECT / "runs/soft_q/videos/final.mp4").exists()


@ON_THE_CLUSTER
def test_cluster(cluster):  # noqa: F811
    subprocess.run("git init --quiet && git commit --quiet --allow-empty -m start", shell=True, check=True)
    said = run_guide("guides/cluster.md")
    assert re.search(r"seed=1 +pending +\d+_1.*seed=1 +cancelled.*seed=1 +finished.*2 finished", said, re.DOTALL)
    assert "--- attempt 1" in said and "hold a GPU" not in said
    scripts = "".join(path.read_text() for path in Path("runs/.batches").rglob("*.sh"))
    assert "--mem=3072M" in scripts and "--mem=6144M" in scripts

    assert said.count("carries on as Slurm job") == 1 and "v0.1: pass" in said
    assert json.loads(Path("releases/v0.1.json").read_text())["verdict"] == "pass" and not cluster.queue()
