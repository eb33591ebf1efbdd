"""Fresh seeds come in rounds, and stop as soon as they settle a case."""

import pytest

from rlrun.release.record.model import Criteria
from rlrun.release.verdict.decision import judge
from rlrun.release.verdict.sequential import looks
from rlrun.report.record import phrases
from tests.support.releases import World, at_first, crash, cycling, lost, noisy

STEADY = cycling(100, 102, 98, 101, 99)
ONE_POOR_SEED = [100, 102, 98, 101, 60]


def one_case(new, old=STEADY):
    return World(v1={"a": old}, v2={"a": new})


def settled(world, **options):
    case = world.check(**options).cases["a"]
    return case.verdict, len(case.fresh)


@pytest.mark.parametrize("cap", [4, 5, 10, 14, 15, 29, 40, 200, 1000])
@pytest.mark.parametrize("screening", [1, 5, 12, 60])
def test_at_most_four_looks_share_each_error_rate(cap, screening):
    planned = looks(Criteria(max_confirm_seeds=cap), screening)
    seeds = [look.seeds for look in planned]
    assert len(seeds) <= 4 and seeds == sorted(set(seeds))
    assert [look.last for look in planned] == [False] * (len(seeds) - 1) + [True]
    assert seeds[-1] == (max(cap, screening) if screening > 10 else cap)
    assert sum(look.share for look in planned) == pytest.approx(1)
    assert sum(look.bound_alpha for look in planned) <= 0.05 + 1e-12


def test_one_poor_seed_is_cleared_by_three_more_and_the_table_shows_all_eight():
    world = one_case(at_first(ONE_POOR_SEED, STEADY))
    case = world.check().cases["a"]
    assert (case.verdict, world.rounds) == ("pass", [7])
    assert phrases.deciding_scores(case)[1] == [*ONE_POOR_SEED, 100, 102, 98]


def test_one_collapsed_seed_of_the_baseline_costs_one_round():
    assert settled(one_case(STEADY, at_first([100, 102, 98, 101, -20], STEADY))) == ("pass", 3)


def test_a_plain_drop_is_confirmed_in_one_round():
    world = one_case(noisy(50))
    assert (settled(world), world.rounds) == (("regressed", 10), [21])


def test_the_noisier_a_drop_the_more_seeds_it_takes_up_to_the_cap():
    def noisy_drop(spread, **criteria):
        old, new = (cycling(*(mean + spread * step for step in (-2, 2, 0, -1, 1))) for mean in (100, 85))
        return settled(one_case(new, old), **criteria)

    assert [noisy_drop(spread) for spread in (1, 10, 16)] == [("regressed", seeds) for seeds in (10, 20, 40)]
    assert noisy_drop(16, max_confirm_seeds=12) == ("inconclusive", 12)


def test_an_inconclusive_case_that_is_no_suspect_can_still_be_confirmed():
    world = one_case(at_first([140, 120, 100, 80, 61], noisy(70)))
    assert settled(world) == ("regressed", 10)


def test_a_few_good_fresh_seeds_do_not_clear_collapses_that_the_screening_saw():
    def collapsing(rng, index):
        return 0 if index in (0, 1) or (index > 10_009 and index % 3 == 0) else rng.gauss(100, 1)

    assert settled(one_case(collapsing))[0] != "pass"


def test_a_settled_case_costs_nothing_while_another_goes_on():
    wide = cycling(20, 100, 180)
    world = World(v1={"a": STEADY, "b": wide}, v2={"a": at_first(ONE_POOR_SEED, STEADY), "b": wide})
    cases = world.check().cases
    assert (len(cases["a"].fresh), len(cases["b"].fresh), len(world.rounds)) == (3, 40, 4)
    assert len(set(world.ran)) == len(world.ran)


def test_a_crash_among_the_fresh_seeds_ends_the_test():
    assert settled(one_case(at_first(ONE_POOR_SEED, crash))) == ("failed", 3)


def test_a_case_that_needs_a_scale_is_given_up_after_one_round():
    about_zero = cycling(-1, 1, 0.5, -0.5, 0.1)
    assert settled(one_case(about_zero, about_zero)) == ("inconclusive", 3)


def test_a_case_that_is_no_suspect_stays_inconclusive_if_the_baseline_cannot_run():
    world = one_case(at_first([140, 120, 100, 80, 61], STEADY))
    baseline = world.screened("v1")
    world.releases["v1"]["a"] = lost
    case = judge(world.screened("v2"), baseline, world).cases["a"]
    assert (case.verdict, len(world.rounds)) == ("inconclusive", 1) and "git fetch" in case.reason


def test_a_floor_is_cleared_early_only_by_a_clear_margin():
    def fresh_seeds(*scores):
        return settled(one_case(at_first([80] * 5, cycling(*scores))), old=None, floor=90)

    assert fresh_seeds(99, 101) == ("new", 10)
    assert fresh_seeds(79, 81) == ("failed", 10)
    assert fresh_seeds(71, 111) == ("new", 40)
    assert fresh_seeds(69, 109) == ("inconclusive", 40)
