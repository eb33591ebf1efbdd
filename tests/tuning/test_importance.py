import random

from rlrun.tuning.importance import importances, trials_needed
from tests.support.tuning import ended, space_of

SPACE = space_of("x=interval(0,1)", "y=interval(0,1)", "kind=a,b,c")


def trials(score_of, count, seed=0, y_follows_x=False):
    rng, found = random.Random(seed), []
    for number in range(count):
        x = rng.random()
        point = {"x": x, "y": 0.8 * x + 0.2 * rng.random() if y_follows_x else rng.random(), "kind": rng.randrange(3)}
        found.append(ended(number, [score_of(**point) + rng.gauss(0, 0.02)], point))
    return found


def test_a_peak_and_a_category_are_found_and_an_idle_setting_is_not():
    found = importances(SPACE, trials(lambda x, y, kind: 0.1 * (kind == 1) - abs(x - 0.5), 60))
    assert [(each.key, each.clear) for each in found] == [("x", True), ("kind", True), ("y", False)]
    assert found[0].share > 0.5 and found[2].share < 0.02


def test_a_setting_gets_no_credit_for_its_company():
    found = importances(SPACE, trials(lambda x, y, kind: x, 60, y_follows_x=True))
    assert [each.key for each in found if each.clear] == ["x"]


def test_noise_is_rarely_called_clear():
    searches = [importances(SPACE, trials(lambda **_: 0, trials_needed(SPACE), seed)) for seed in range(300)]
    assert all(searches) and sum(any(each.clear for each in found) for found in searches) <= 27  # 15 and 3 deviations


def test_too_few_trials_or_equal_scores_give_no_estimate():
    assert importances(SPACE, trials(lambda x, y, kind: x, trials_needed(SPACE) - 1)) == []
    assert importances(SPACE, [ended(it.number, [500], it.point) for it in trials(lambda **_: 0, 30)]) == []
