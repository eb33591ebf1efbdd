"""The closing lines of one run, and of one evaluation."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from rlrun.report.console import show_json, stdout
from rlrun.report.formatting import format_return
from rlrun.runs.folder import Result, RunFolder
from rlrun.runs.metrics import EVAL_LENGTH, EVAL_RETURN, EVAL_RETURN_STD, EVAL_SUCCESS, Row
from rlrun.runs.redaction import redact


def show_configs(configs: Sequence[dict[str, Any]]) -> None:
    """As YAML, a document for each."""
    sys.stdout.write(yaml.safe_dump_all(redact(configs), sort_keys=False, allow_unicode=True))


def show_result(folder: RunFolder, result: Result) -> None:
    videos = sorted(folder.videos.glob("final.mp4"))
    trained = f"{result.frames:,} frames" if result.frames else f"{result.updates:,} updates"
    score = "none" if result.score is None else format_return(result.score)
    stdout.print(f"score  {score} after {trained} ({result.seconds:.1f} s of training)")
    stdout.print(f"run    {folder.path}")
    stdout.print(f"video  {videos[0] if videos else 'none'}")


def show_evaluation(row: Row, episodes: int, video: Path | None, as_json: bool) -> None:
    score, std, length = row[EVAL_RETURN], row[EVAL_RETURN_STD], row[EVAL_LENGTH]
    success = {"success_rate": row[EVAL_SUCCESS]} if EVAL_SUCCESS in row else {}
    if as_json:
        found = {"score": score, "std": std, "length": length, "episodes": episodes, "video": video and str(video)}
        show_json(found | success)
        return
    sample = f"standard deviation {format_return(std)} over {episodes} episodes" if episodes > 1 else "1 episode"
    stdout.print(f"score  {format_return(score)} ({sample} of {length:.0f} steps)")
    if success:
        stdout.print(f"       {row[EVAL_SUCCESS]:.0%} of them succeeded")
    if video:
        stdout.print(f"video  {video}")
