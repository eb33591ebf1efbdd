"""How often `rlrun bench --against` flags a commit against itself, and how often it catches a 20% slowdown.

    python measurements/bench_errors.py record timings.jsonl 20    # appends that many rounds of HEAD against HEAD
    python measurements/bench_errors.py resample timings.jsonl

A simulated table draws whole rounds without replacement, so rows that were disturbed together stay together.
"""

import json
import math
import random
import sys
from collections import Counter
from pathlib import Path

from rlrun.bench import judging
from rlrun.bench.sides import snapshot_side, targets_in
from rlrun.bench.timing import Timer
from rlrun.launch.snapshot.freeze import take_snapshot

TABLES = 2000


def record(path, rounds):
    side = snapshot_side("HEAD", take_snapshot(Path.cwd(), ref="HEAD"), targets_in(Path.cwd(), []), "cpu")
    with Timer([side, side]) as timer:
        for _ in range(rounds):
            samples = timer.measure(timer.names[0])
            with path.open("a") as file:
                print(json.dumps(samples), file=file)


def table(rounds, source, slowed=None):
    order = iter(source.sample(rounds, judging.SCREENING_PAIRS + judging.CONFIRMING_PAIRS))

    def measure(names):
        samples = next(order)
        return {name: samples[name] + math.log(1.2) * (name == slowed) for name in names}

    return judging.compare_speeds(list(rounds[0]), measure)


def resample(path):
    rounds, source = [json.loads(line) for line in path.read_text().splitlines()], random.Random(0)
    names = list(rounds[0])
    once = sum(abs(math.expm1(sample)) > judging.THRESHOLD for samples in rounds for sample in samples.values())
    print(f"{len(rounds)} rounds of {len(names)} benchmarks. One round alone flags {once / len(rounds):.1f} rows.")
    alarms = sum(any(it.verdict != "same" for it in table(rounds, source).values()) for _ in range(TABLES))
    print(f"A commit against itself: {alarms / TABLES:.1%} of {TABLES} tables flag something.")
    planted = [names[number % len(names)] for number in range(TABLES)]
    missed = Counter(name for name in planted if table(rounds, source, name)[name].verdict != "slower")
    print(
        f"20% more time in one row: caught in {1 - missed.total() / TABLES:.1%}. Most missed: {missed.most_common(5)}"
    )


if __name__ == "__main__":
    record(Path(sys.argv[2]), int(sys.argv[3])) if sys.argv[1] == "record" else resample(Path(sys.argv[2]))
