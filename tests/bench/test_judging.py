import math
import random

import pytest
from scipy import stats

from rlrun.bench import judging

NAMES = [f"row{number}" for number in range(100)]


def table(source, changes, spread=0.04):
    """One sample in ten is disturbed, ten times as much."""

    def measure(names):
        noise = {name: source.gauss(0, spread * (10 if source.random() < 0.1 else 1)) for name in names}
        return {name: math.log1p(changes.get(name, 0)) + noise[name] for name in names}

    return judging.compare_speeds(NAMES, measure)


def flagged(findings):
    return {name: finding.verdict for name, finding in findings.items() if finding.verdict != "same"}


@pytest.mark.parametrize("spread", [0.04, 0.3])
def test_unchanged_code_is_seldom_flagged_however_noisy_the_machine(spread):
    source = random.Random(0)
    assert sum(bool(flagged(table(source, {}, spread))) for _ in range(200)) <= 10


def test_a_fifth_more_or_less_time_is_caught_and_measured():
    source = random.Random(0)
    tables = [table(source, {"row3": 0.2, "row9": -0.2}) for _ in range(100)]
    assert sum(flagged(each) == {"row3": "slower", "row9": "faster"} for each in tables) >= 85
    assert sum(each["row3"].low < 0.2 < each["row3"].high for each in tables) >= 88


def test_a_certain_but_small_change_is_not_flagged():
    findings = table(random.Random(0), {"row1": 0.045, "row2": 0.06}, spread=1e-4)
    assert flagged(findings) == {"row2": "slower"} and findings["row1"].low > 0.04


def test_only_suspects_are_measured_again_and_their_screening_does_not_count():
    asked = []

    def measure(names):
        asked.append(list(names))
        return {name: 0.5 * (name == "lucky" and len(asked) <= judging.SCREENING_PAIRS) for name in names}

    assert judging.compare_speeds(["steady", "lucky"], measure)["lucky"][:2] == ("same", 0)
    assert asked == [["steady", "lucky"]] * 3 + [["lucky"]] * 4


def test_the_interval_is_scipys_for_a_trimmed_mean():
    samples = [0.3, 0.11, 0.08, 0.12, -0.4, 0.1, 0.15, 0.09, 0.07, 0.13, 0.1, 0.2]
    centre, error, freedom = judging._estimate(samples)
    theirs = stats.ttest_ind(samples, [0.0] * 12, equal_var=False, trim=0.2)
    assert (centre / error, freedom) == pytest.approx((theirs.statistic, theirs.df))
