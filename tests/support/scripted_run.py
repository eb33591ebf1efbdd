"""A run that keeps the training loop's side of the logger contract, with made-up rows and no torch.

As a program, `scripted_run.py FOLDER CHECKPOINT ROWS` continues from CHECKPOINT rows up to ROWS, prints "waiting", and
then takes SIGTERM or SIGINT as an interruption.
"""

import signal
import sys
import time
from pathlib import Path

from rlrun.runs.folder import Manifest, Result, RunFolder
from rlrun.runs.loggers import open_logger
from rlrun.runs.metrics import MetricsWriter

COMMIT = "1234e56" + "a" * 33
CLIP = b"stands for a clip: wandb does not decode it"


def made_up_rows(count):
    return [
        {"frames": 100 * (i + 1), "updates": i, "train/return": i / 4} | ({"eval/return": i / 2} if i % 5 == 4 else {})
        for i in range(count)
    ]


def new_run(path, logger="wandb", config=None, run_id="run-1", **settings):
    folder = RunFolder(path)
    folder.videos.mkdir(parents=True)
    settings = {"name": logger, "project": "rlrun", "entity": None, "group": None, "mode": "auto"} | settings
    config = {"seed": 3, "release": None, "case": None, "algo": {"lr": 0.5}, "logger": settings} | (config or {})
    folder.write_manifest(
        Manifest(id=run_id, release="1.10", commit=COMMIT, dirty=False, case="ppo_toy", config=config)
    )
    folder.metrics_file.touch()
    return folder


class Attempt:
    """One process's share of a run, from a checkpoint that was saved after `checkpoint` rows."""

    def __init__(self, folder, checkpoint=0):
        self.folder, self.done = folder, checkpoint
        kept = folder.metrics_file.read_bytes().splitlines(keepends=True)[:checkpoint]
        self._metrics = MetricsWriter(folder.metrics_file, sum(map(len, kept)))
        self.logger = open_logger(folder)

    def train(self, rows):
        for row in made_up_rows(rows)[self.done :]:
            self._metrics.append(row)
            self.logger.row(row)
        self.done = rows
        return self

    def interrupt(self):
        self._metrics.close()
        self.logger.close(None)

    def finish(self, status="finished"):
        self._metrics.close()
        clip = self.folder.videos / "final.mp4"
        clip.write_bytes(CLIP)
        self.logger.video(clip, 100 * self.done)
        result = Result(status=status, score=7.5, frames=100 * self.done, updates=self.done - 1)
        self.logger.close(result)
        self.folder.write_result(result)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


if __name__ == "__main__":
    signals = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: signals.append(number))
    attempt = Attempt(RunFolder(Path(sys.argv[1])), int(sys.argv[2])).train(int(sys.argv[3]))
    print("waiting", flush=True)
    wait_for(lambda: signals)
    attempt.interrupt()
    sys.exit(3)
