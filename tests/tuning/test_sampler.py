import statistics

from rlrun.tuning.sampler import next_point
from tests.support.tuning import ended, space_of


def search(space, score_of, count, seed=0):
    """A score of None is a crash."""
    trials = []
    while len(trials) < count and (point := next_point(space, trials, seed)):
        score = score_of(point)
        trials.append(ended(len(trials) + 1, [score or 0], point, "failed" if score is None else "finished"))
    return [trial.point for trial in trials]


def test_it_closes_in_on_the_best_and_keeps_away_from_crashes():
    points = search(space_of("x=interval(0,1)"), lambda it: None if it["x"] > 0.5 else -abs(it["x"] - 0.2), 40)
    late = [point["x"] for point in points[20:]]
    assert statistics.median(abs(x - 0.2) for x in late) < 0.15  # 0.3 for random draws
    assert sum(x > 0.5 for x in late) < 5  # 10 for random draws


def test_the_seed_decides_the_draws():
    space = space_of("x=tag(log,interval(1,9))", "n=tag(log,int(interval(1,99)))", "c=a,b")
    first, again, other = (search(space, lambda point: point["x"], 13, seed) for seed in (0, 0, 1))
    assert first == again and not any(point in first for point in other)


def test_a_small_space_is_tried_once_each():
    points = search(space_of("a=x,y,z", "n=range(4)", "b=1,2"), lambda point: point["n"], 99)
    assert len(points) == len({tuple(point.values()) for point in points}) == 24


def test_running_trials_are_not_repeated():
    space, trials = space_of("n=range(14)"), []
    for number in range(1, 15):
        trials.append(ended(number, [number], next_point(space, trials, 0), "finished" if number < 9 else "running"))
    assert sorted(trial.point["n"] for trial in trials) == list(range(14))
