import pytest

from rlrun.errors import NoAnswerError, UsageError
from rlrun.release.bisect.search import bisect_probes, find_span
from tests.support.projects import commit
from tests.support.releases import probe_result


def search(history, known=(), ends=(0, -1)):
    """`history` has a text for each commit, with a word for `reset` and one for `discount`."""
    commits = [commit({"file": str(place)}) for place in range(len(history))]
    asked = {}

    def prober(revision, only):
        asked[place := commits.index(revision.commit)] = only
        words = dict(zip(("reset", "discount"), history[place].split(), strict=True))
        return {name: probe_result(words[name]) for name in only or words}

    result = bisect_probes(find_span(".", *(commits[end] for end in ends)), "probed", prober, known)
    return result, [commits.index(it.id) for it in result.candidates], asked


def test_only_the_probe_that_sets_the_ends_apart_runs_between_them():
    result, found, asked = search(["pass fail"] * 4 + ["fail fail"] * 3)
    assert (result.outcome, result.measure, found) == ("found", "probe", [4])
    assert all(only == ["reset"] for place, only in asked.items() if place not in (0, 6))


@pytest.mark.parametrize("word", ["inconclusive", "script", "lost"])
def test_a_commit_without_an_answer_is_stepped_over(word):
    assert search(["pass pass", "pass pass", f"{word} pass", "pass pass", "fail pass"])[1] == [4]
    result, found, _ = search(["pass pass", f"{word} pass", "fail pass"])
    assert (result.outcome, found) == ("ambiguous", [1, 2])


def test_a_known_failure_is_looked_for_only_if_nothing_else_differs():
    history = ["pass pass", "pass fail", "fail fail"]
    assert search(history, known=["discount"])[1] == [2]
    assert search(history[:2], known=["discount"])[1] == [1]


def test_a_crash_and_a_fix_are_found():
    result, found, _ = search(["pass pass", "inconclusive pass", "script script", "script script"])
    assert (result.measure, found) == ("crash", [2])
    result, found, _ = search(["fail pass", "fail pass", "pass pass", "pass pass"], ends=(-1, 0))
    assert (result.fix, found) == (True, [2])


def test_ends_that_do_not_differ_are_told_from_ends_without_an_answer():
    result, _, _ = search(["fail pass", "fail pass"])
    assert result.outcome == "no_difference" and "Both fail reset" in result.reason
    for history in (["inconclusive pass", "fail pass"], ["pass pass", "lost pass"]):
        with pytest.raises(NoAnswerError, match="gave no answer: reset"):
            search(history)
    with pytest.raises(UsageError, match="Choose a commit that runs"):
        search(["script script", "fail pass"])
    with pytest.raises(UsageError, match="Are they swapped"):
        search(["pass pass", "fail pass"], ends=(-1, 0))
