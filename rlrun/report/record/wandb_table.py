"""A release's comparison as a table in the wandb project, beside the runs that it judges."""

import dataclasses
import statistics
from pathlib import Path
from typing import Any

from rlrun.config.logger import LoggerSettings
from rlrun.release.record.model import CaseResult, Record
from rlrun.report.record import phrases
from rlrun.runs.loggers.logged_run import LoggedRun
from rlrun.runs.loggers.publish import store_logged_run


def store_comparison(folder: Path, settings: LoggerSettings, record: Record) -> None:
    """Describe the comparison in `folder`, for `publish` and `rlrun sync`."""
    rows = [_row(name, case) for name, case in phrases.ordered(record)]
    run = LoggedRun(
        id="",
        release=record.tag,
        commit=record.commit,
        case="comparison",
        logger=dataclasses.asdict(settings),
        job_type="release-check",
        config={"baseline": record.baseline, "suite": record.suite, "partial": record.partial},
        summary={
            "verdict": record.verdict,
            "unsettled": sum(case.unsettled for case in record.cases.values()),
            "baseline": record.baseline,
        },
        tables={"comparison": rows} if rows else {},
    )
    store_logged_run(folder, run)


def _row(name: str, case: CaseResult) -> dict[str, Any]:
    old = phrases.comparison(case)
    old_scores, new_scores = phrases.deciding_scores(case)
    return {
        "case": name,
        "verdict": case.verdict,
        "baseline_score": statistics.mean(old_scores) if old_scores else None,
        "score": statistics.mean(new_scores) if new_scores else None,
        "drop": old.drop,
        "largest_possible_drop": old.bound,
        "baseline_seconds": old.timing.old_seconds,
        "seconds": phrases.median_seconds(case),
        "time_verdict": case.time_verdict,
        "reason": case.reason,
        "diff": "\n".join(phrases.diff_lines(case)),
    }
