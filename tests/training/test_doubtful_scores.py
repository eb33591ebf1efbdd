"""A number that may mislead comes with a warning."""

import numpy as np
import pytest

from rlrun.datasets.opening import open_dataset
from rlrun.launch.jobs.state import JobStatus
from rlrun.release.check import remarks
from rlrun.release.record.model import CaseResult, Record, Revision
from rlrun.release.suite.cases import CaseSpec
from rlrun.release.trials.results import read_result
from rlrun.report.formatting import format_return
from rlrun.report.run import show_evaluation
from rlrun.training.inference.collect_dataset import Recording, collect_dataset
from rlrun.training.inference.load import evaluate_run
from rlrun.training.inference.rollout_tree import build_rollout_tree
from tests.support.datasets import d4rl_file, fresh_id
from tests.support.training import small, toy, train


def test_every_command_says_when_max_steps_cut_an_episode(caplog):
    folder = train(small("ppo", *toy("Counter", length=21), "eval.every=32", "train.frames=128"))
    assert caplog.text.count("eval.max_steps=20 cut 2 of 2 episodes") == 2  # the first evaluation, and the last
    assert "eval.max_steps=20 cut" in folder.log_file.read_text()
    trial = read_result(
        CaseSpec(name="a", train=()), 0, JobStatus(folder=folder.path, name="a", state="finished")
    ).trial
    [note] = remarks.warnings(Record(tag="v1", cases={"a": CaseResult(code=Revision(tag="v1"), trials=[trial])}))
    assert note.startswith("In a: eval.max_steps=20 cut 2 of 2 episodes")
    evaluate_run(folder, episodes=3)
    collect_dataset(folder, fresh_id(), Recording(episodes=4))
    build_rollout_tree([folder], starts=5)
    assert all(f"cut {count} of {count} episodes" in caplog.text for count in (3, 4, 5))


def test_only_the_episodes_that_count_and_were_cut_are_counted(caplog):
    folder = train(small("ppo", *toy("Uneven"), "train.frames=16"))
    evaluate_run(folder, episodes=20)  # the last one ends by itself, at the limit
    evaluate_run(folder, episodes=23, overrides=["env.max_episode_steps=20"])
    assert not caplog.messages
    evaluate_run(folder, episodes=23)
    assert "cut 3 of 23 episodes" in caplog.text


def test_the_score_of_a_policy_that_never_learned_says_so(caplog):
    train(small("dqn", "train.frames=32"))
    assert "No update was made in 32 frames" in caplog.text


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.9612, "0.961"), (-0.00041, "-0.00041"), (-0.0, "0.0"), (9.996, "10.0"), (500, "500.0"), (-1234.56, "-1234.6")],
)
def test_a_return_keeps_three_digits_at_any_scale(value, text):
    assert format_return(value) == text


def test_an_evaluation_prints_small_scores_and_no_spread_of_one_episode(capsys):
    row = {"eval/return": 0.9612, "eval/return_std": 0.022, "eval/length": 7}
    for episodes in (10, 1):
        show_evaluation(row, episodes, None, as_json=False)
    assert capsys.readouterr().out.splitlines() == [
        "score  0.961 (standard deviation 0.022 over 10 episodes of 7 steps)",
        "score  0.961 (1 episode of 7 steps)",
    ]


@pytest.mark.parametrize(
    ("changed", "warning"),
    [
        ({}, None),
        ({"timeouts": None}, None),  # next_observations shows the ends
        ({"timeouts": None, "next_observations": None}, "2 episodes of up to 8 steps"),
        ({"timeouts": np.zeros(12), "terminals": np.zeros(12), "next_observations": None}, "one episode of up to 12"),
    ],
)
def test_a_d4rl_file_that_does_not_mark_its_ends_says_so(changed, warning, caplog):
    open_dataset(d4rl_file(**changed))
    assert [warning in message for message in caplog.messages] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("changed", "warning"),
    [
        ({"lengths": (5, 201)}, "an episode of 201 steps, and those of Pendulum-v1 end after 200"),
        ({"actions": np.full((12, 1), 50.0)}, "12 steps whose actions lie far outside the bounds"),
        ({"actions": np.full((12, 1), 2.5)}, None),
    ],
)
def test_training_says_when_a_dataset_cannot_be_of_its_environment(changed, warning, caplog):
    path = d4rl_file(**changed)
    train(small("bc", "env=pendulum", f"dataset.id={path}", "train.updates=1", "eval.episodes=1"))
    assert [warning in message for message in caplog.messages] == ([True] if warning else [])
