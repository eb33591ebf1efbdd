import numpy as np
import pytest
from tensorboardX import SummaryWriter

from rlrun.launch.jobs.state import JobStatus
from rlrun.release.trials.results import read_job_score
from rlrun.scaffold.score_search import find_score, find_training_return
from tests.support.projects import write


def run_in(folder, printed="", **files):
    run = JobStatus(folder=folder, name="run", state="finished")
    write({run.log: printed, **{run.view / name: text for name, text in files.items()}})
    run.out.mkdir(parents=True)
    return run


def curve(*runs):
    return read_job_score(find_score(runs), runs[-1]).curve


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        (
            "global_step=8, episodic_return=[9.]\nSPS: 4\nglobal_step=16, episodic_return=[-1.5e+02]",
            [(8, 9), (16, -150)],
        ),
        ("| ep_len_mean | 3 |\n| ep_rew_mean | 21.5 |\n| ep_rew_mean    | 40 |", [(1, 21.5), (2, 40)]),
        ("Episode 1\tAverage Score: 2.5\nEpisode 2\tAverage Score: 4.", [(1, 2.5), (2, 4)]),
        ("reward 1 best reward 7 frames 10\nreward 2 best reward 7 frames 20", [(10, 1), (20, 2)]),
        ("reward_scale: 5\n{'step': 4, 'return': 1.5}\n{'step': 8, 'return': 2.5}", [(4, 1.5), (8, 2.5)]),
        ("train return: 1\n\x1b[1meval return\x1b[0m: 3\ntrain return: 2\neval return: 4", [(1, 3), (2, 4)]),
        ("Mean reward (last 10): tensor(2.5)\nMean reward (last 10): tensor(3.5)", [(1, 2.5), (2, 3.5)]),
    ],
)
def test_a_printed_score_is_found(printed, expected, tmp_path):
    assert curve(run_in(tmp_path, printed)) == expected


@pytest.mark.parametrize("printed", ["loss: 0.5\nreward_std: 3\nreturn code 0", "return: 1,234.5"])
def test_what_is_no_score_or_would_be_misread_is_not_taken(printed, tmp_path):
    assert find_score([run_in(tmp_path, printed)]) is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("logs/seed{0}/progress.csv", "step,loss,reward_std,train/return,eval/return\n5,1,1,0,2\n9,1,1,1,{0}\n"),
        ("run-{0}.jsonl", '{{"step": 5, "eval": {{"reward": 2}}}}\n{{"step": 9, "eval": {{"reward": {0}}}}}\n'),
        ("a{0}/scalars/eval_reward.csv", "5,2\n9,{0}\n"),
        ("s{0}/progress.txt", "AverageEpRet\tMaxEpRet\tTotalEnvInteracts\n2\t9\t5\n{0}\t9\t9\n"),
        ("{0}/metrics.json", '{{"test_return_mean": {{"steps": [5, 9], "values": [2, {0}]}}}}'),
        ("{0}/0.monitor.csv", '#{{"t_start": 1.0}}\nr,l,t\n2,5,0.1\n{0},4,0.2\n'),
        ("{0}/train.log", "step 5 return 2\nstep 9 return {0}\n"),
    ],
)
def test_a_files_score_is_found_under_any_seeds_name(name, text, tmp_path):
    first, later = (
        run_in(tmp_path / str(n), **{name.format(n): text.format(n), "other.csv": "a\n1\n"}) for n in (3, 4)
    )
    assert read_job_score(find_score([first]), later).curve == [(5, 2), (9, 4)]


def test_an_evaluation_wins_over_events_and_events_win_over_the_output(tmp_path):
    run = run_in(tmp_path, "episode_return: 1\nepisode_return: 2")
    with SummaryWriter(str(run.view / "runs/Maze__1")) as writer:
        for step in (10, 20):
            writer.add_scalar("charts/episodic_length", 1, step)
            writer.add_scalar("charts/episodic_return", step / 2, step)
    assert curve(run) == [(10, 5), (20, 10)]
    np.savez(run.out / "evaluations", timesteps=[10, 20], results=[[1, 3], [5, 7]], ep_lengths=[[1, 1], [1, 1]])
    assert curve(run) == [(10, 2), (20, 6)]


@pytest.mark.parametrize(
    ("printed", "training"),
    [
        ("eval return: 3 episode return: 1\neval return: 4 episode return: 2", 2),
        ("steps=1, episode_reward=3\n| ep_rew_mean | 8 |\nsteps=2, episode_reward=4\n| ep_rew_mean | 9 |", 9),
        ("eval return: 3.141 mean reward: 3.14\neval return: 4.141 mean reward: 4.14", None),
        ("train return: 1 train reward: 5\ntrain return: 2 train reward: 6", None),
    ],
)
def test_a_training_return_is_found_only_beside_an_evaluation_that_it_does_not_repeat(printed, training, tmp_path):
    run = run_in(tmp_path, printed)
    found = find_training_return([run])
    assert (found and read_job_score(found, run).score) == training
