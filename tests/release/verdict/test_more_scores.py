from dataclasses import replace

import pytest

from rlrun.release.record.json_format import read_record, write_record
from rlrun.release.record.model import Criteria, MoreScore
from rlrun.release.verdict.conclusion import exit_code
from rlrun.release.verdict.decision import judge
from rlrun.release.verdict.stored import compare
from rlrun.report.record import phrases
from rlrun.report.record.junit import junit
from rlrun.report.site.pages import write_site
from tests.support.releases import World, noisy, with_case, with_more

TRAINING = MoreScore(source={"key": "train/return"})


def releases(old, new, more=TRAINING):
    world = World(v1={"a": old}, v2={"a": new})
    return world, *(with_case(world.screened(tag), "a", more_scores={"training": more}) for tag in ("v1", "v2"))


def check(old, new, more=TRAINING):
    world, before, after = releases(old, new, more)
    return judge(after, before, world)


def scoring(own=100, training=50):
    return with_more(noisy(own), training=noisy(training))


@pytest.mark.parametrize(
    ("own", "training", "verdicts"),
    [
        (100, 50, ("pass", "pass", "pass")),
        (100, 30, ("regressed", "pass", "regressed")),
        (60, 50, ("regressed", "regressed", "pass")),
        (150, 30, ("regressed", "improved", "regressed")),
        (150, 50, ("pass", "improved", "pass")),
        (150, 80, ("improved", "improved", "improved")),
    ],
)
def test_the_case_gets_the_worst_verdict_in_a_check_and_in_compare(own, training, verdicts):
    world, old, new = releases(scoring(), scoring(own, training))
    for record in (judge(new, old, world), compare(old, new)):
        case = record.cases["a"]
        assert (case.verdict, case.baseline.verdict, case.more_scores["training"].verdict) == verdicts
        assert exit_code(record, strict=True) == (verdicts[0] == "regressed")


def test_a_drop_in_a_further_score_is_confirmed_on_fresh_seeds_and_shown_in_every_report(tmp_path):
    write_record(tmp_path / "v2.json", check(scoring(), scoring(training=30)))
    record = read_record(tmp_path / "v2.json")
    first, second = record.cases["a"].reason.splitlines()
    assert first.startswith("By the score 'training': ") and "worse than v1 on 10 fresh seeds" in first
    assert second == "By the case's main score: A drop of over 20% is ruled out."
    cells = {column.title: column.cells for column in phrases.table(record)}
    assert (cells["Case"], cells["Verdict"]) == (["a", "a: training"], ["regressed"] * 2)
    assert [float(cell.split()[0]) for cell in cells["v1"] + cells["v2"]] == pytest.approx([100, 50, 100, 30], abs=2)
    assert f"training, Change: {cells['Change'][1]}" in junit(record)
    page = write_site([record], tmp_path, tmp_path).read_text()
    assert '<a href="#case-1">a: training</a>' in page and "score: training</h4>" in page


def test_a_further_score_has_its_own_direction():
    cost = replace(TRAINING, criteria=Criteria(lower_is_better=True))
    assert check(scoring(), scoring(training=70), cost).cases["a"].verdict == "regressed"
    assert check(scoring(), scoring(training=30), cost).cases["a"].more_scores["training"].verdict == "improved"


def test_the_built_in_score_has_the_scale_of_its_case():
    record = check(scoring(), scoring(training=30), replace(TRAINING, built_in=True))
    assert record.cases["a"].more_scores["training"].baseline.drop == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(
    ("old", "new", "verdict", "words"),
    [
        (scoring(), noisy(100), "failed", "5 of 5 runs lack this score"),
        (noisy(100), noisy(100), "incomplete", "5 of 5 runs lack this score"),
        (noisy(100), scoring(), "not_comparable", "No run of v1 has this score"),
    ],
)
def test_a_score_that_was_not_logged_never_passes(old, new, verdict, words):
    case = check(old, new).cases["a"]
    assert (case.verdict, case.baseline.verdict) == (verdict, "pass") and words in case.reason


@pytest.mark.parametrize("recorded", [{}, {"training": MoreScore(source={"key": "other"})}])
@pytest.mark.parametrize(("built_in", "verdict"), [(False, "not_comparable"), (True, "pass")])
def test_a_record_that_lacks_a_score_leaves_the_case_unsettled(recorded, built_in, verdict):
    _, old, new = releases(scoring(), scoring(), replace(TRAINING, built_in=built_in))
    case = compare(with_case(old, "a", more_scores=recorded), new).cases["a"]
    assert (case.verdict, case.unsettled) == (verdict, True) and "The record of v1 lacks this score" in case.reason


@pytest.mark.parametrize(("training", "verdict"), [(50, "identical"), (30, "regressed")])
def test_a_script_is_identical_only_if_all_of_its_scores_are(training, verdict):
    world, old, _ = releases(scoring(), scoring(training=training))
    world.same_as = {"v2": "v1"}
    new = with_case(world.screened("v2"), "a", more_scores={"training": TRAINING})
    assert judge(new, old, world).cases["a"].verdict == verdict


def test_the_same_weights_need_no_recorded_training_return():
    world = World(v1={"a": noisy(100)}, v2={"a": scoring()})
    world.same_as = {"v2": "v1"}
    new = with_case(world.screened("v2"), "a", more_scores={"training": replace(TRAINING, built_in=True)})
    case = compare(world.screened("v1"), new).cases["a"]
    assert (case.verdict, case.unsettled) == ("identical", False)
