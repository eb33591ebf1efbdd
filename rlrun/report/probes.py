"""Show the results of `rlrun probe`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlrun.probes.result import ProbeResult
from rlrun.report.console import stdout
from rlrun.report.formatting import TONES
from rlrun.report.layout import STYLES, Page

FORMAT = 1


def probes_as_json(results: Mapping[str, ProbeResult], folder: Path) -> dict[str, Any]:
    return {"format": FORMAT, "folder": str(folder), "probes": {name: asdict(it) for name, it in results.items()}}


def show_probes(results: Mapping[str, ProbeResult]) -> None:
    page = Page(stdout)
    for name, result in results.items():
        page.say(f"{name}: {result.verdict}", STYLES[TONES.get(result.verdict, "plain")])
        page.say(result.reason, indent=4)
