from collections import defaultdict

import pytest

from rlrun.errors import UsageError
from rlrun.probes.options import ProbeOptions
from rlrun.probes.probe import Reading
from rlrun.probes.verdict import Attempt, next_seeds, verdicts

ATTEMPTS = {
    "r": Attempt(Reading("right", "Right."), runs=1),
    "w": Attempt(Reading("wrong", "Wrong.", ("one",)), runs=1),
    "x": Attempt(Reading("wrong", "Wrong in another way.", ("other",)), runs=1),
    "m": Attempt(Reading("mixed", "Mixed."), runs=1),
    "s": Attempt(Reading("slow", "Slow."), runs=1),
    "c": Attempt(Reading("slow", "It crashed."), trouble="script", runs=1),
    "n": Attempt(Reading("slow", "It crashed."), trouble="script", refused=True, runs=1),
    "p": Attempt(Reading("wrong", "Wrong for certain.", ("one",), is_proof=True), runs=1),
    "l": Attempt(Reading("slow", "A job is lost."), trouble="lost", runs=1),
}


def probed(outcomes, **options):
    """`outcomes` has a letter for each seed, by probe or by probe and actions. Any other seed is right."""
    options, evidence = ProbeOptions(**options), defaultdict(list)
    while wanted := next_seeds(options, evidence):
        for series, indices in wanted.items():
            letters = outcomes.get(tuple(series), outcomes.get(series.name, "r" * 9))
            evidence[series] += [ATTEMPTS[letters[index]] for index in indices]
    return verdicts(options, evidence)


@pytest.mark.parametrize(
    ("seeds", "letters", "verdict"),
    [
        (1, "r", "pass"),
        (1, "s", "inconclusive"),
        (1, "www", "fail"),
        (1, "wrr", "pass"),
        (1, "prr", "inconclusive"),
        (1, "ppp", "fail"),
        (1, "wss", "inconclusive"),
        (1, "wxx", "inconclusive"),
        (1, "wwrww", "fail"),
        (1, "wwrwr", "inconclusive"),
        (1, "wwrrr", "inconclusive"),
        (1, "mr", "pass"),
        (1, "mm", "inconclusive"),
        (1, "mwww", "fail"),
        (1, "wwc", "inconclusive"),
        (3, "rsr", "pass"),
        (3, "rss", "inconclusive"),
        (3, "rrwww", "fail"),
        (3, "rrc", "inconclusive"),
    ],
)
def test_a_failure_needs_fresh_seeds_and_no_seed_is_wasted(seeds, letters, verdict):
    result = probed({"reset": letters}, seeds=seeds, actions="discrete")["reset"]
    assert (result.verdict, result.runs) == (verdict, len(letters))


def test_a_slow_learner_is_told_the_budget_to_try():
    assert probed({"reset": "s"}, steps=5000)["reset"].reason == "Slow. Try --steps 20000."


@pytest.mark.parametrize("letters", ["s", "www", "c"])
def test_nothing_else_runs_unless_it_learns(letters):
    results = probed({"learns": letters}, target_entropy=-1)
    assert results["memory"].verdict == "skipped"
    others = [it for name, it in results.items() if name not in ("learns", "memory")]
    assert {(it.verdict, it.runs) for it in others} == {("inconclusive", 0)}


def test_a_probe_that_is_asked_for_alone_says_why_learns_did_not_pass():
    results = probed({"learns": "c"}, only=("reset",))
    assert list(results) == ["reset"]
    assert "It crashed." in results["reset"].reason
    assert results["reset"].trouble == "script"


def test_a_crash_at_the_start_with_one_kind_of_actions_means_that_it_takes_the_other():
    results = probed({("learns", "continuous"): "n"})
    assert (results["learns"].verdict, results["bounds"].verdict) == ("pass", "skipped")
    assert "It crashed." in results["bounds"].reason
    results = probed({("learns", "discrete"): "n", ("reset", "discrete"): ""})
    assert {results[name].verdict for name in ("learns", "reset", "bounds")} == {"pass"}


def test_a_later_crash_with_one_kind_of_actions_is_no_refusal():
    learns = probed({("learns", "continuous"): "c"})["learns"]
    assert (learns.verdict, learns.trouble) == ("inconclusive", "script")
    assert learns.reason.endswith("add --actions discrete.")


def test_a_learner_with_a_target_entropy_may_not_refuse_continuous_actions():
    entropy = probed({("learns", "continuous"): "n"}, target_entropy=-1)["entropy"]
    assert (entropy.verdict, entropy.trouble) == ("inconclusive", "script")


def test_a_lost_job_is_no_refusal():
    bounds = probed({("learns", "continuous"): "l"})["bounds"]
    assert (bounds.verdict, bounds.trouble) == ("inconclusive", "lost")


def test_learning_with_one_kind_of_actions_does_not_hide_a_failure_with_the_other():
    learns = probed({("learns", "continuous"): "www"})["learns"]
    assert (learns.verdict, learns.reason.split(":")[0]) == ("fail", "With continuous actions")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"only": ("timelimit",)}, "Did you mean 'time_limit'"),
        ({"only": ()}, "No probe is named"),
        ({"gamma": 99}, "at most 1"),
        ({"gamma": float("nan")}, "at most 1"),
        ({"target_entropy": -6}, "for one action dimension"),
        ({"steps": 0}, "1 to 10,000,000 steps"),
        ({"seeds": 1000}, "1 to 100 seeds"),
        ({"hang_seconds": 0}, "above 0"),
    ],
)
def test_a_bad_option_is_refused(options, words):
    with pytest.raises(UsageError, match=words):
        ProbeOptions(**options)
