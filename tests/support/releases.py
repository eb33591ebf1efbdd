"""Releases and a runner without processes: each release's scores and times are functions of the case and seed."""

import random
from dataclasses import replace

from rlrun.probes.result import ProbeResult
from rlrun.release.record.model import CaseResult, Criteria, Record, Revision, Trial
from rlrun.release.verdict.decision import judge
from rlrun.release.verdict.protocol import FIRST_FRESH_INDEX, Request


def noisy(mean, spread=1.0):
    return lambda rng, index: rng.gauss(mean, spread)


def at_first(scores, then):
    """These scores on the screening seeds, and `then` on the others."""
    return lambda rng, index: scores[index] if index < len(scores) else then(rng, index)


def cycling(*scores):
    """These scores in turn, from the first screening seed and again from the first fresh one."""
    return lambda rng, index: scores[index % FIRST_FRESH_INDEX % len(scores)]


def with_more(own, **more):
    """A score function whose runs have further scores."""

    def run(rng, index):
        return own(rng, index), {name: draw(rng, index) for name, draw in more.items()}

    return run


def crash(rng, index):
    return Trial(index=index, seed=index, status="failed", error="ZeroDivisionError.")


def lost(rng, index):
    return Trial(index=index, seed=index, status="lost", error="its commit is missing. Run: git fetch")


def probe_result(word):
    """Of a verdict, or of a trouble."""
    verdict, trouble = ("inconclusive", word) if word in ("script", "lost") else (word, None)
    return ProbeResult(verdict=verdict, trouble=trouble, reason=f"Its reason is {word}.", runs=1, seconds=2.0)


def probed(tag, known=(), **words):
    """A release whose one case, `probed`, is not yet judged. Each word is a probe's verdict or trouble."""
    probes = {name: probe_result(word) for name, word in words.items()}
    case = CaseResult(code=Revision(tag=tag), probes=probes, known_failures=list(known))
    return Record(tag=tag, suite="suite", cases={"probed": case})


class World:
    """`World(v1={"a": noisy(100)}, v2=...)`. A score function may also return a whole trial."""

    def __init__(self, luck=0, **releases):
        self.releases, self.luck = releases, luck
        self.seconds = lambda request, interleaved: 10.0
        self.same_as = {}  # tag -> the tag whose results it repeats
        self.ran, self.timed = [], []
        self.rounds = []  # how many runs each call of `run` asked for

    def trial(self, request, interleaved=False):
        tag = self.same_as.get(request.revision.tag, request.revision.tag)
        key = f"{self.luck}/{tag}/{request.case}/{request.index}"
        score = self.releases[request.revision.tag][request.case](random.Random(key), request.index)
        if isinstance(score, Trial):
            return score
        score, more = score if isinstance(score, tuple) else (score, {})
        seconds = self.seconds(request, interleaved)
        return Trial(
            index=request.index,
            seed=request.index,
            score=score,
            more_scores=more,
            seconds=seconds,
            fingerprint=key,
            machine="a",
        )

    def run(self, requests):
        self.ran += requests
        self.rounds.append(len(requests))
        return [self.trial(request) for request in requests]

    queues = False

    def run_interleaved(self, requests):
        self.timed += requests
        return [self.trial(request, interleaved=True) for request in requests]

    def screened(self, tag, seeds=5, **criteria):
        code = Revision(tag=tag)
        trials = {name: [self.trial(Request(code, name, i)) for i in range(seeds)] for name in self.releases[tag]}
        cases = {
            name: CaseResult(code=code, criteria=Criteria(**criteria), trials=found) for name, found in trials.items()
        }
        return Record(tag=tag, suite="suite", cases=cases)

    def check(self, new="v2", old="v1", seeds=5, budget=None, **criteria):
        return judge(self.screened(new, seeds, **criteria), old and self.screened(old, seeds), self, budget=budget)


def with_case(record, name, **fields):
    return replace(record, cases=record.cases | {name: replace(record.cases[name], **fields)})


def with_trials(record, name, **fields):
    return with_case(record, name, trials=[replace(trial, **fields) for trial in record.cases[name].trials])
