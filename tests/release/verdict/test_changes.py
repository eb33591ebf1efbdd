import json
import subprocess
from dataclasses import replace
from pathlib import Path

from rlrun.config.flat import flatten
from rlrun.release.check.explain import explain
from rlrun.release.record.model import Change, Conditions, Divergence
from rlrun.release.verdict.changes import what_changed
from rlrun.release.verdict.decision import judge
from tests.support.releases import World, noisy, with_case, with_trials


def test_each_kind_of_change_is_listed_but_not_the_host():
    old = Conditions(
        settings=flatten({"algo": {"lr": 0.1, "hidden": (8, 8)}}),
        derived={"target_entropy": -6},
        packages={"torch": "2.13"},
        hardware={"cpu": "a", "host": "node1"},
        watched={"ppo.yml": "lr: 1\nn: 2\n"},
    )
    new = Conditions(
        settings={"algo.lr": 0.2, "algo.hidden": [8, 8]},
        derived={"target_entropy": -1},
        packages={"torch": "2.13", "jax": "0.10"},
        hardware={"cpu": "b", "host": "node2"},
        watched={"ppo.yml": "lr: 3\nn: 2\n"},
    )
    assert what_changed(old, new) == [
        Change(kind="setting", name="algo.lr", old=0.1, new=0.2),
        Change(kind="derived", name="target_entropy", old=-6, new=-1),
        Change(kind="package", name="jax", new="0.10"),
        Change(kind="hardware", name="cpu", old="a", new="b"),
        Change(kind="file", name="ppo.yml", diff="@@ -1,2 +1,2 @@\n-lr: 1\n+lr: 3\n n: 2"),
    ]


def test_metrics_part_exactly_with_the_run_folders_and_roughly_without():
    world = World(v1={"a": noisy(100)}, v2={"a": noisy(100)})
    old = with_trials(world.screened("v1"), "a", curve=[(100, 1), (300, 2)], folder="v1")
    new = with_trials(world.screened("v2"), "a", curve=[(100, 1), (300, 3)], folder="v2")
    record = judge(new, old, world)
    assert explain(record, [old], None).cases["a"].baseline.parting == Divergence(step=300, metric="score", exact=False)

    for tag, loss in (("v1", 0.5), ("v2", 0.6)):
        rows = [{"frames": 100, "loss/q": 1, "time/fps": loss, f"algo/{tag}": 1}, {"frames": 200, "loss/q": loss}]
        Path("runs", tag).mkdir(parents=True)
        Path("runs", tag, "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert explain(record, [old], None).cases["a"].baseline.parting == Divergence(step=200, metric="loss/q", exact=True)


def test_a_parting_names_the_users_key_and_never_the_axis():
    world = World(v1={"a": noisy(100)}, v2={"a": noisy(100)})
    conditions = Conditions(task={"score.key": "charts/return"}, settings={"suite.command": ["train"]})
    old, new = (
        with_case(with_trials(world.screened(it), "a", folder=it), "a", conditions=conditions) for it in world.releases
    )
    for tag, step in (("v1", 576), ("v2", 600)):
        Path("runs", tag).mkdir(parents=True)
        Path("runs", tag, "metrics.jsonl").write_text(json.dumps({"frames": step, "eval/return": 9}) + "\n")
    parting = explain(judge(new, old, world), [old], None).cases["a"].baseline.parting
    assert parting == Divergence(step=576, metric="charts/return", exact=True)


def test_the_commits_since_the_baseline_are_listed_if_git_has_them():
    subprocess.run(["git", "init", "-q"], check=True)
    for subject in ("First", "Second", "Third <b>"):
        subprocess.run(["git", "commit", "-q", "--allow-empty", "-m", subject], check=True)
    last, _, first = subprocess.check_output(["git", "rev-list", "HEAD"], text=True).split()
    world = World(v1={"a": noisy(100)}, v2={"a": noisy(100)})
    record = replace(world.check(), commit=last)
    explained = explain(record, [replace(world.screened("v1"), commit=first)], Path.cwd())
    assert ([commit.subject for commit in explained.commits], explained.commit_count) == (["Third <b>", "Second"], 2)
    assert explain(record, [replace(world.screened("v1"), commit="0" * 40)], Path.cwd()).commits == []
