import dataclasses
import logging
from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import AsJson, argument
from rlrun.errors import UsageError, unknown
from rlrun.report.console import show_json, stdout

log = logging.getLogger(__name__)

# By heading, the field of `ErrorRates` and its format.
_RATES = {
    "check\nfails": ("check_fails", ".1%"),
    "check\ncatches": ("check_catches", ".1%"),
    "case\npasses": ("first_case_passes", ".1%"),
    "compare\nfails": ("compare_fails", ".1%"),
    "compare\ncatches": ("compare_catches", ".1%"),
}
_COSTS = {
    "fresh\nruns": ("fresh_runs", ".0f"),
    "fresh\nrounds": ("fresh_rounds", ".1f"),
    "timed\nruns": ("timed_runs", ".0f"),
    "timed\nrounds": ("timed_rounds", ".1f"),
    "cases left\ninconclusive": ("inconclusive", ".1%"),
}


def command(
    file: Annotated[Path, argument(None, "A CSV file with the scores of many seeds.")],
    columns: Annotated[
        str, typer.Option(metavar="A,B,C", help="Its columns for case, seed and score.")
    ] = "case,seed,score",
    target: Annotated[
        str | None, typer.Option(metavar="CASE", help="The case that regresses. Default: the first.")
    ] = None,
    releases: Annotated[int, typer.Option(min=1, max=100_000, help="Releases to simulate in each scenario.")] = 500,
    cases: Annotated[int, typer.Option(min=1, max=1000, help="Cases in the suite; the file's are repeated.")] = 25,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Seeds that each case starts with.")] = 5,
    more_scores: Annotated[
        int, typer.Option(min=0, max=20, help="Further scores in each case. The drop is then in the last score only.")
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Measure how often the verdict is wrong, on releases resampled from your own scores.

    Example: rlrun simulate scores.csv --cases 10 --seeds 3
    """
    from rich import box
    from rich.table import Column, Table

    from rlrun.release.record.model import finished_scores
    from rlrun.release.scores.csv_record import read_scores
    from rlrun.release.verdict.simulation import SCENARIOS, simulate

    names = columns.split(",")
    if len(names) != 3:
        raise UsageError(f"--columns needs three names, such as algorithm,run,return, not {columns!r}.")
    scores = {name: finished_scores(case.trials) for name, case in read_scores(file, names).cases.items()}
    if target is not None and target not in scores:
        raise unknown("case", target, scores)
    pools = [scores[name] for name in sorted(scores, key=lambda name: name != target)]

    logging.getLogger("rlrun.release").setLevel(logging.WARNING)  # or each simulated check would report its progress
    outcomes = []
    for scenario in SCENARIOS:
        log.info("Simulating: %s", scenario.name)
        outcomes.append(simulate(pools, scenario, releases=releases, cases=cases, seeds=seeds, more_scores=more_scores))
    if as_json:
        show_json([dataclasses.asdict(outcome) for outcome in outcomes])
        return
    # Two tables, so that each fits a terminal of 80 columns.
    for shown in (_RATES, _COSTS):
        table = Table("scenario", *(Column(heading, justify="right") for heading in shown), box=box.SIMPLE_HEAD)
        for outcome in outcomes:
            table.add_row(outcome.scenario, *(format(getattr(outcome, name), spec) for name, spec in shown.values()))
        stdout.print(table)
