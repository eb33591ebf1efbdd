from pathlib import Path

from rlrun.runs.folder import RunFolder
from rlrun.tuning.ranking import rank, read_run_score
from tests.support.sweeps import stored


def ranked():
    return [
        (it.name, it.rank, len(it.scores)) for it in rank([read_run_score(path) for path in Path("sweep").iterdir()])
    ]


def test_an_algorithm_goes_by_its_name_and_environments_are_ranked_apart():
    for overrides, score in (("algo=ppo", 1), ("algo=dqn", 2), ("algo=ppo env=acrobot", -5)):
        stored(overrides, [score])
    assert sorted(ranked()) == [("algo=dqn", 1, 1), ("algo=ppo", 1, 1), ("algo=ppo", 2, 1)]


def test_a_key_that_the_machine_settles_counts_only_if_it_was_swept():
    stored("threads=1", [1, 2])
    stored("threads=2", [3, 4])
    assert ranked() == [("threads=2", 1, 2), ("threads=1", 2, 2)]
    for name in ("threads=1 0", "threads=2 1"):
        Path("sweep", name).rename(name)
    assert ranked() == [("all runs", 1, 2)]


def test_keys_that_vary_together_are_both_named():
    stored("algo.lr=0.1 algo.hidden=[8]", [1])
    stored("algo.lr=0.2 algo.hidden=[9]", [2])
    assert [name for name, *_ in ranked()] == ["algo.lr=0.2 algo.hidden=[9]", "algo.lr=0.1 algo.hidden=[8]"]


def test_a_long_runs_curve_is_thinned_between_its_ends():
    stored("algo=ppo", [1])
    [path] = Path("sweep").iterdir()
    RunFolder(path).metrics_file.write_text("".join(f'{{"frames": {n}, "eval/return": {n}}}\n' for n in range(5003)))
    assert read_run_score(path).curves["eval/return"] == [(n, n) for n in (*range(0, 5003, 4), 5002)]
