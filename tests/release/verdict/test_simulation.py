import numpy as np
import pytest

from rlrun.release.verdict.simulation import SCENARIOS, simulate

HEALTHY, AT_THE_LIMIT, ONE_DROPS = SCENARIOS[:3]

# The shape of SAC's returns on HalfCheetah: a spread of 11%, nearly all of it from a long lower tail.
SAC_LIKE = np.interp(
    np.linspace(0, 100, 192), [0, 1, 5, 25, 50, 75, 95, 100], [0, 64, 83, 97, 100, 103, 106, 110]
).tolist()
BIMODAL = [500.0] * 70 + np.linspace(10, 60, 30).tolist()
NEGATIVE = np.linspace(-190, -110, 50).tolist()


@pytest.mark.parametrize(
    ("scenario", "releases", "cases"),
    [
        (HEALTHY, 500, 12),
        pytest.param(HEALTHY, 500, 25, marks=pytest.mark.slow),
        pytest.param(AT_THE_LIMIT, 1000, 25, marks=pytest.mark.slow),
    ],
)
def test_a_healthy_release_fails_at_most_one_time_in_twenty(scenario, releases, cases):
    outcome = simulate([SAC_LIKE, BIMODAL, NEGATIVE, [500.0]], scenario, releases=releases, cases=cases)
    assert outcome.check_fails <= 0.05
    assert outcome.compare_fails <= 0.05


def test_a_drop_of_a_fifth_in_one_case_is_caught_in_few_runs_and_hardly_ever_passes():
    outcome = simulate([SAC_LIKE], ONE_DROPS, releases=200)
    assert outcome.check_catches >= 0.97
    assert outcome.first_case_passes <= 0.01
    assert outcome.fresh_runs <= 80 + 41  # the healthy cases' runs, and 20 seeds a side for the one that drops
    assert outcome.timed_runs <= 30 and outcome.inconclusive <= 0.05


def test_further_scores_share_the_false_alarms_and_a_drop_in_one_is_caught():
    assert simulate([SAC_LIKE, NEGATIVE], HEALTHY, releases=200, cases=2, more_scores=3).check_fails <= 0.05
    assert simulate([SAC_LIKE], ONE_DROPS, releases=50, cases=2, more_scores=1).check_catches >= 0.8
