"""A sweep's folder, written without training."""

import json
from pathlib import Path

from rlrun.config.compose import load_config
from rlrun.runs.folder import Manifest, Result, RunFolder


def stored(overrides, scores):
    """A score of None is a failed run, and "..." an unfinished one."""
    for seed, score in enumerate(scores):
        config = load_config([*overrides.split(), f"seed={seed}"]).to_dict()
        (folder := RunFolder(Path("sweep") / f"{overrides} {seed}")).path.mkdir(parents=True)
        folder.write_manifest(Manifest(id="a", release="dev", commit=None, dirty=False, case="a", config=config))
        rows = [{"frames": 10 * n, "updates": n, "eval/return": float(n + seed)} for n in (1, 2)]
        folder.metrics_file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        if score is not ...:
            folder.write_result(Result(status="failed" if score is None else "finished", score=score))
