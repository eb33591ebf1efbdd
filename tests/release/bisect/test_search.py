import pytest
from hypothesis import given, strategies as st

from rlrun.errors import NoAnswerError, UsageError
from rlrun.release.bisect.classify import TrialCache
from rlrun.release.bisect.search import Span, bisect, search
from rlrun.release.record.model import Commit, Criteria
from rlrun.release.scores.scoring import Scoring
from rlrun.release.suite.cases import ScoreSpec
from tests.support.releases import World, crash, lost, noisy, with_more

NAMES = [f"c{number}" for number in range(17)]  # c0 is the good end
SPAN = Span(
    good="c0",
    bad="c16",
    parents={name: [NAMES[number]] for number, name in enumerate(NAMES[1:])},
    commits={name: Commit(id=name, subject="") for name in NAMES},
)


def history(before, after, first_bad=11, luck=0, **others):
    scores = {name: after if number >= first_bad else before for number, name in enumerate(NAMES)} | others
    return World(luck, **{name: {"a": function} for name, function in scores.items()})


def run(world, measure=None, **criteria):
    return bisect(SPAN, TrialCache(world, "a", Criteria(**criteria)), 5, measure)


@given(st.data())
def test_the_search_finds_the_culprit_in_any_history_with_merges_and_broken_commits(data):
    parents, ancestry = {}, {"base": set()}
    for number in range(data.draw(st.integers(1, 25))):
        its_parents = data.draw(st.lists(st.sampled_from(list(ancestry)), min_size=1, max_size=2))
        parents[str(number)] = its_parents
        ancestry[str(number)] = {str(number)}.union(*(ancestry[parent] for parent in its_parents))
    tip = str(len(parents) - 1)
    culprit = data.draw(st.sampled_from(sorted(ancestry[tip])))
    broken = data.draw(st.sets(st.sampled_from(list(parents)), max_size=4)) - {tip}

    found = search(parents, tip, lambda it: "broken" if it in broken else "bad" if culprit in ancestry[it] else "good")
    assert culprit in found
    assert len(set(found) - broken) == 1


def test_a_thousand_commits_take_ten_steps():
    parents = {number: [number - 1] for number in range(1, 1001)}
    asked = []
    assert search(parents, 1000, lambda commit: asked.append(commit) or ("bad" if commit >= 617 else "good")) == [617]
    assert len(asked) <= 10


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (noisy(100, 11), noisy(80, 11)),
        (lambda rng, _: 500 if rng.random() > 0.1 else 20, lambda rng, _: 500 if rng.random() > 0.7 else 20),
    ],
    ids=["gaussian", "bimodal"],
)
def test_seed_noise_seldom_misleads_the_search(before, after):
    found = [run(history(before, after, 1 + luck % 16, luck)).commit == NAMES[1 + luck % 16] for luck in range(100)]
    assert sum(found) >= 90


def test_lower_may_be_better():
    assert run(history(noisy(100), noisy(150)), lower_is_better=True).commit == "c11"


def test_a_commit_with_identical_results_costs_one_run():
    world = history(noisy(100, 10), noisy(50, 10))
    world.same_as = {name: "c16" if number >= 11 else "c0" for number, name in enumerate(NAMES)}
    result = run(world)
    assert result.commit == "c11"
    assert (
        len([request for request in world.ran if request.revision.tag not in ("c0", "c16")]) == len(result.steps) == 4
    )


def test_broken_commits_are_stepped_over_unless_they_hide_the_culprit():
    assert run(history(noisy(100), noisy(50), c8=crash, c7=lost, c12=crash)).commit == "c11"
    hidden = run(history(noisy(100), noisy(50), c10=crash))
    assert (hidden.outcome, hidden.commit) == ("ambiguous", None)
    assert [commit.id for commit in hidden.candidates] == ["c10", "c11"]


def test_a_crash_at_the_bad_end_is_itself_the_regression():
    result = run(history(noisy(100), crash))
    assert (result.measure, result.commit) == ("crash", "c11")


def test_a_slowdown_is_found_by_runs_in_turn():
    world = history(noisy(100), noisy(100))
    world.same_as = dict.fromkeys(NAMES, "c0")
    world.seconds = lambda request, _: (13 if int(request.revision.tag[1:]) >= 6 else 10) + len(world.timed) % 3 / 10
    result = run(world)
    assert (result.measure, result.commit) == ("time", "c6")
    assert len(set(world.timed)) == len(world.timed)  # so none is answered from an earlier run
    assert run(world, "score").outcome == "no_difference"


def test_ends_that_do_not_differ_are_said_not_to():
    result = run(history(noisy(100, 5), noisy(100, 5)))
    assert (result.outcome, result.commit, result.steps) == ("no_difference", None, [])
    assert "do not differ" in result.reason


def test_a_regression_that_came_in_parts_is_flagged():
    assert "Several commits may" in run(history(noisy(100), noisy(60), first_bad=9, c8=noisy(85))).reason
    assert "Several commits may" not in run(history(noisy(100), noisy(60))).reason


def test_ends_that_cannot_run_stop_the_search():
    with pytest.raises(UsageError, match="The good commit, c0, fails"):
        run(history(crash, noisy(50)))
    with pytest.raises(NoAnswerError, match="git fetch"):
        run(history(noisy(100), lost))


@pytest.mark.parametrize(
    ("after", "words"),
    [(with_more(noisy(100), training=noisy(30)), "The score 'training' goes from"), (noisy(100), "It was not logged")],
)
def test_the_search_follows_the_further_score_that_fell_or_went(after, words):
    world = history(with_more(noisy(100), training=noisy(50)), after)
    result = bisect(SPAN, TrialCache(world, "a", Criteria(), more_scores={"training": ScoreSpec(Scoring())}), 5)
    assert result.commit == "c11" and words in result.reason
