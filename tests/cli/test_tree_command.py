import json
from pathlib import Path

import numpy as np
import pytest

from rlrun.errors import UsageError
from rlrun.report.tree import divergence_summary
from rlrun.training.inference.rollout_tree import Played, build_rollout_tree, merged
from tests.support.program import rlrun
from tests.support.training import small, train


def test_two_runs_are_drawn_with_their_returns_and_a_run_never_parts_from_itself():
    old, new = (train(small("ppo", f"seed={n}", f"release=v{n}", "eval.episodes=3"), f"run{n}") for n in (1, 2))
    starts = json.loads(rlrun("tree", old.path, new.path, "--out", "a b.svg", "--starts", 3, "--json").stdout)["starts"]
    for label, folder in (("v1", old), ("v2", new)):
        assert np.mean([start["returns"][label] for start in starts]) == pytest.approx(folder.result().score)
        assert f"{label} n=1, return" in Path("a b.svg").read_text()
    same = build_rollout_tree([old, old], 2)
    assert [each["parts_at"] for each in divergence_summary(same.trees, same.labels)] == [None, None]
    with pytest.raises(UsageError, match="share an environment"):
        build_rollout_tree([old, train(small("ppo", "env=acrobot", "train.frames=16"))], 1)


@pytest.mark.parametrize(("tolerance", "step"), [(0, 0), (0.05, 2), (1, None)])
def test_episodes_part_where_they_pass_the_tolerance_and_never_rejoin(tolerance, step):
    paths = {"a": [0, 1, 2, 3, 10], "b": [0, 1.1, 2.3, 5, 10]}
    played = [Played(label, 0, np.array(path)[:, None], [0] * 4, 7.0) for label, path in paths.items()]
    trees = merged(played, tolerance)
    assert divergence_summary(trees, "ab") == [{"start": "start 0", "parts_at": step, "returns": {"a": 7, "b": 7}}]
    assert not any(node.repeats for node in trees["start 0"].walk())
