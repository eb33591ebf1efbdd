from dataclasses import replace

from rlrun.release.verdict import timing
from rlrun.release.verdict.decision import Evidence, Scores, next_runs, verdict
from rlrun.release.verdict.suspects import find_suspects
from tests.support.releases import World, noisy


def world():
    """`worse` drops, `slow` takes longer, and `fine` does neither."""
    before = {"worse": noisy(100), "slow": noisy(100), "fine": noisy(100)}
    made = World(v1=before, v2=before | {"worse": noisy(50)})
    made.seconds = lambda request, _: 20 if request.revision.tag == "v2" and request.case != "fine" else 10
    return made


def test_the_evidence_alone_says_what_to_run_next_and_what_it_shows():
    runner = world()
    screened = Evidence(Scores(find_suspects(runner.screened("v2"), runner.screened("v1"))))
    requests, pairs = next_runs(screened)
    assert "worse" in {request.case for request in requests}
    assert pairs == {}

    trials = dict(zip(requests, runner.run(requests), strict=True))
    scored = Evidence(replace(screened.scores, trials=trials))
    requests_then, pairs = next_runs(scored)
    assert (requests_then, [pair.case for pair in pairs]) == ([], ["slow"])  # `worse` fails already

    whole = replace(scored, timed=timing.run_pairs(runner, pairs))
    assert next_runs(whole) == ([], {})
    assert verdict(whole) == world().check()
    assert next_runs(screened) == (requests, {})  # earlier evidence is as it was


def test_runs_that_come_back_in_parts_and_in_any_order_give_the_same_verdict():
    runner = world()
    runner.seconds = lambda request, _: 10
    evidence = Evidence(Scores(find_suspects(runner.screened("v2"), runner.screened("v1"))))
    while requests := next_runs(evidence).requests:
        trials = {**evidence.scores.trials, requests[-1]: runner.trial(requests[-1])}
        evidence = Evidence(replace(evidence.scores, trials=trials))
    assert verdict(evidence).cases["worse"].verdict == "regressed"
    assert verdict(evidence) == runner.check()
