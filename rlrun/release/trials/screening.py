"""Run a release's screening seeds and its probes, and gather what its record keeps of each case."""

from collections.abc import Sequence
from dataclasses import replace

from rlrun.release.record.model import CaseResult, MoreScore, Revision, Trial
from rlrun.release.suite.cases import CaseSpec
from rlrun.release.trials.prepare import PreparedCase
from rlrun.release.trials.runner import JobRunner
from rlrun.release.verdict.protocol import Request


def probe_cases(runner: JobRunner, revision: Revision, cases: Sequence[PreparedCase]) -> dict[str, CaseResult]:
    results = runner.probe(revision, [prepared.case.name for prepared in cases])
    return {
        prepared.case.name: CaseResult(
            code=revision,
            conditions=prepared.conditions,
            probes=results[prepared.case.name],
            known_failures=list(prepared.case.probe.known_failures if prepared.case.probe else ()),
        )
        for prepared in cases
    }


def screen(runner: JobRunner, revision: Revision, cases: Sequence[CaseSpec]) -> dict[str, CaseResult]:
    requests = {case.name: [Request(revision, case.name, index) for index in range(case.seeds)] for case in cases}
    runner.run([request for own in requests.values() for request in own], screening=True)
    answers, screened = runner.preparer.prepare(revision, list(requests)), {}
    for case in cases:
        results = [runner.results[request] for request in requests[case.name]]
        screened[case.name] = CaseResult(code=revision, criteria=case.criteria, trials=[it.trial for it in results])
        if isinstance(prepared := answers[case.name], PreparedCase):
            found = next((it.found for it in results if it.found), {})
            # The preflight's task stands. Where the preflight died, the runs say what they were given.
            task = prepared.conditions.task or found.get("task", {})
            conditions = replace(prepared.conditions, **found | {"task": task})
            more_scores = _more_scores(prepared.case, screened[case.name].trials)
            screened[case.name] = replace(
                screened[case.name], criteria=prepared.criteria, conditions=conditions, more_scores=more_scores
            )
    return screened


def _more_scores(case: CaseSpec, trials: Sequence[Trial]) -> dict[str, MoreScore]:
    """The built-in score counts only if every run has it. Offline, none has."""
    specs = case.more_scores.items()
    return {
        name: it.unjudged for name, it in specs if not it.built_in or all(name in trial.more_scores for trial in trials)
    }
