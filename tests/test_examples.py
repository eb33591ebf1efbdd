import re
import runpy
import shutil
from pathlib import Path

import rlrun as package
from tests.support.datasets import collected
from tests.support.docs import blocks
from tests.support.program import CHECKOUT
from tests.support.video import decode


def test_the_filming_example_runs(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["film.py", "carts.gif"])
    runpy.run_path(str(CHECKOUT / "examples/film.py"))
    assert "11 frames. The same steps both times: True" in capsys.readouterr().out
    assert decode("carts.gif")[0].shape == (11, 800, 1200, 3)


def test_the_replay_pages_code_runs():
    (code,) = blocks("training/replay.md", "python")
    exec(code, names := {})
    assert set(names["batch"].keys()) == {"observation", "index", "weight"}


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr("sys.argv", [name, *arguments])
    return runpy.run_path(str(CHECKOUT / "examples" / name))


def test_a_datasets_sampler_and_a_batch_of_short_slices_are_filmed(monkeypatch):
    name = collected("env=cartpole", episodes=3, random_share=1.0, frame_size=60)
    steps = run_example(monkeypatch, "film_sampler.py", name, "all.mp4")["steps"]
    assert decode("all.mp4")[0].shape == (steps, 40, 60, 3) and steps < 6 * 20
    lengths = run_example(monkeypatch, "film_batch.py", name, "one.mp4")["batch"]["mask"].sum(1)
    assert decode("one.mp4")[0].shape == (lengths.max(), 80, 120, 3) and lengths.min() < 20


def test_the_ants_tree_branches_at_the_root_and_at_step_three(monkeypatch):
    names = run_example(monkeypatch, "ant_forest.py", "ant.svg")
    shared, second = names["tree"].children
    assert (len(names["forest"]), shared.steps, second.steps, second.children) == (18, 3, 6, [])
    assert [(child.steps, list(child.by_label)) for child in shared.children] == [(3, ["first"]), (6, ["third"])]
    assert shared.rollout["action"].equal(names["first"]["action"][:3, 0])
    assert "third n=1" in Path("ant.svg").read_text()


def test_the_search_pages_code_runs():
    exec("\n".join(blocks("training/search.md", "python")), names := {})
    assert names["found"]["value"].tolist() == [2.0, 0.0] and Path("tree.svg").exists()


def test_the_python_pages_code_runs_and_the_page_lists_every_public_name():
    shutil.copytree(CHECKOUT / "tests/fixtures/format1/releases", "releases")
    exec("\n".join(blocks("reference/python.md", "python")), names := {})
    assert names["action"] in (0, 1) and names["record"].verdict == "pass"
    page = (CHECKOUT / "docs/reference/python.md").read_text()
    assert [name for name in package.__all__ if not re.search(rf"`{name}\b", page)] == []
