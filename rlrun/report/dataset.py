"""What `rlrun dataset` prints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlrun.report.console import show_json, stdout


def show_dataset(about: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        show_json(about)
        return
    returns, lengths, source = about["return"], about["length"], about["source"] or {}
    run = source.get("run")
    lines = {
        "dataset": about["id"],
        "path": about["path"],
        "hash": about["hash"],
        "environment": about["env"] or "not recorded",
        "episodes": f"{about['episodes']:,}, of which {about['terminated']:,} terminated",
        "steps": f"{about['steps']:,}; an episode has {lengths['min']:,} to {lengths['max']:,}",
        "observations": about["observation_space"],
        "actions": about["action_space"],
        "return": f"mean {returns['mean']:.6g}, standard deviation {returns['std']:.4g}",
        "quartiles": ", ".join(f"{name} {returns[name]:.6g}" for name in ("min", "q25", "median", "q75", "max")),
        "source": run and f"the {run['algo']} run {run['id']} in {run['path']}",
        "commit": run and source["commit"] and source["commit"] + " with changes" * source["dirty"],
    }
    stdout.print("\n".join(f"{label:<14}{text}" for label, text in lines.items() if text))


def show_video(path: Path, frames: int, key: str | None, drifts: Mapping[int, int]) -> None:
    replay = "replayed, with drift" if drifts else "replayed, and true to the stored observations"
    stdout.print(f"video  {path} ({frames:,} frames, {f'from {key}' if key else replay})")
