"""CPU time and peak memory of reading a score from large logs: python measurements/score_reading.py"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

ROWS = 1_000_000
PATTERN = r"frames=(?P<step>\d+) return=(\S+)"
# Not getrusage: a child's peak starts from its parent's.
CHILD = """
import re, time
from pathlib import Path
from rlrun.release.scores.scoring import Scoring
from rlrun.release.scores.find import read_score
from rlrun.runs.metrics import evaluations
def score(**scoring):
    return read_score(Scoring(**scoring), [Path()], lambda: open("output.log", newline=""))
began = time.process_time()
{}
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(f"{{time.process_time() - began:5.1f}} s  peak {{peak / 1e6:.0f}} MB")
"""
READS = {
    "metrics.jsonl": "score()",
    "metrics.jsonl, as a run's curve": "evaluations(Path('metrics.jsonl'))",
    "log.csv": "score(file='log.csv')",
    "log.npz": "score(file='log.npz')",
    "events.out.tfevents.1": "score(file='events*')",
    "log.txt": f"score(file='log.txt', pattern={PATTERN!r})",
    "output.log": f"score(file=None, pattern={PATTERN!r})",
}


def write_logs(folder):
    steps, returns = np.arange(ROWS) * 10, np.random.default_rng(0).normal(100, 10, ROWS)
    rows = list(zip(steps.tolist(), returns.tolist(), strict=True))
    others = {"updates": 1, "loss/actor": 0.25, "loss/critic": 0.5, "time/total": 1.5}
    with (folder / "metrics.jsonl").open("w") as file:
        file.writelines(json.dumps({"frames": step, "eval/return": value, **others}) + "\n" for step, value in rows)
    with (folder / "log.csv").open("w") as file:
        file.writelines(["frames,eval/return,loss\n", *(f"{step},{value:.3f},0.25\n" for step, value in rows)])
    np.savez(folder / "log.npz", **{"frames": steps, "eval/return": returns})
    with (folder / "events.out.tfevents.1").open("wb") as file:
        for step, value in rows:
            event = Event(step=step, summary=Summary(value=[Summary.Value(tag="eval/return", simple_value=value)]))
            data = event.SerializeToString()
            file.write(len(data).to_bytes(12, "little") + data + bytes(4))  # the checksums are not read
    with (folder / "log.txt").open("w") as file:
        file.writelines(f"frames={step} return={value}\n" for step, value in rows)
    with (folder / "output.log").open("w") as file:
        for step, value in rows[:2000]:
            file.write("INFO the simulator has much to say.....\n" * 25_000 + f"frames={step} return={value}\n")


with tempfile.TemporaryDirectory() as name:
    write_logs(folder := Path(name))
    for label, call in READS.items():
        size = (folder / label.partition(",")[0]).stat().st_size
        print(f"{label:32} {size / 1e6:5.0f} MB  ", end="", flush=True)
        subprocess.run([sys.executable, "-c", CHILD.format(call)], cwd=folder, check=False)
