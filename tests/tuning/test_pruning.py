import pytest

from rlrun.tuning.pruning import is_hopeless
from rlrun.tuning.standings import best_trial, standings
from rlrun.tuning.study import Trial
from tests.support.tuning import ended

PEERS = [ended(number, [25, 50, 75, 100]) for number in range(1, 6)]


def hopeless(*seeds, peers=PEERS, steps=(25, 50, 75, 100), budget=100):
    curves = [list(zip(steps, values, strict=False)) for values in seeds]
    return is_hopeless(Trial(number=9, point={}, budget=budget), curves, peers)


@pytest.mark.parametrize(
    ("seeds", "pruned"),
    [
        ([[1, 2], [1, 2], [1, 2]], True),
        ([[1, 2], [1, 2], []], True),  # the third has not started
        ([[1, 2], [], []], False),
        ([[1, 2], [1, 2], [1, 50]], False),
        ([[30, 2], [30, 2]], False),  # a dip
        ([[1], [1]], False),
        ([[1, 2, 3, 4], [1, 2, 3, 4]], False),  # it is done
    ],
)
def test_a_trial_is_hopeless_once_all_its_seeds_stay_under_the_median(seeds, pruned):
    assert hopeless(*seeds) == pruned


def test_a_trial_is_set_against_where_the_others_were_at_its_own_steps():
    assert not hopeless([31, 41], steps=(30, 40))  # under their second evaluation, at 50
    assert hopeless([59, 69], steps=(60, 70))  # over it
    assert not hopeless([0, 0], steps=(20, 30))  # they have no evaluation as early as 20


def test_no_trial_is_pruned_on_too_little():
    assert not hopeless([1, 2], peers=PEERS[:4])
    assert not hopeless([1, 2], budget=101)
    early = [ended(number, [5, 10, 100], steps=(5, 10, 100)) for number in range(1, 6)]
    assert not hopeless([1, 2], peers=early, steps=(5, 10))


def test_a_slow_start_is_spared_where_the_best_trial_had_one():
    assert not hopeless([2, 3], peers=[*PEERS, ended(6, [1, 2, 90, 200])])


def test_of_equal_scores_the_faster_learner_is_best():
    assert best_trial([ended(1, [1, 500]), ended(2, [400, 500]), ended(3, [499, 499])]).number == 2


def test_a_pruned_trial_stands_where_it_stood_when_it_was_stopped():
    trials = [ended(1, [1, 2, 3, 40]), ended(2, [25, 50, 75, 100]), ended(3, [9, 10], state="pruned")]
    found = standings([*trials, ended(4, [], state="failed"), ended(5, [], state="running")])
    assert sorted(found, key=found.get) == [4, 1, 3, 2]
