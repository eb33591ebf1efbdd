"""The end of a bisection, for a terminal and as JSON."""

import dataclasses
from typing import Any

from rlrun.release.bisect.search import Bisection
from rlrun.report.console import stdout
from rlrun.report.formatting import printable

FORMAT = 1


def bisection_json(result: Bisection) -> dict[str, Any]:
    steps = [{"commit": step.commit.id, **dataclasses.asdict(step.classification)} for step in result.steps]
    return {"format": FORMAT, "commit": result.commit, **dataclasses.asdict(result), "steps": steps}


def show_bisection(result: Bisection) -> None:
    stdout.print(printable(result.reason))
    sought = "good" if result.fix else "bad"
    if result.outcome == "found":
        stdout.print(f"The first {sought} commit is:")
    elif result.outcome == "ambiguous":
        trouble = "give no answer" if result.measure == "probe" else "do not run"
        stdout.print(f"Some commits {trouble}, so the first {sought} commit could be any of these:")
    for commit in result.candidates:
        stdout.print(f"  {commit.id} {printable(commit.subject)}", style="bold")
