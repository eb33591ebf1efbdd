"""Write the logs that a script leaves, and read their score."""

from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter
from tensorboard.util.tensor_util import make_tensor_proto

from rlrun.release.record.model import Trial
from rlrun.release.scores.find import read_score
from rlrun.release.scores.logs.series import NoScoreError
from rlrun.release.scores.scoring import Scoring
from rlrun.release.trials.results import TrialResult, unless_short

CURVE = [(100, 1.5), (200, 9.0), (300, 4.5)]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode())


def read(output="", **scoring):
    """As a check reads a case of one seed."""
    reading = read_score(Scoring(**scoring), [Path("out"), Path("view")], lambda: output)
    trial = Trial(index=0, score=reading.score, final_step=reading.final_step)
    [result] = unless_short([TrialResult(trial, unlogged=reading.unlogged)], scoring.get("expected_step"))
    if result.cause:
        raise NoScoreError(result.cause)
    return reading


def write_events(folder, points, as_tensor=False):
    writer = EventFileWriter(folder)
    for step, value in points:
        scalar = {"tensor": make_tensor_proto(value)} if as_tensor else {"simple_value": value}
        values = [Summary.Value(tag="charts/return", **scalar), Summary.Value(tag="loss", simple_value=0)]
        writer.add_event(Event(step=step, summary=Summary(value=values)))
    writer.close()
