"""`tensorboard/`: one event file with every metric as a scalar over the run's x axis."""

import time

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from rlrun.runs.folder import Result, RunFolder
from rlrun.runs.loggers.interface import Logger, x_axis
from rlrun.runs.metrics import TIME_TOTAL, Row, read_rows


class TensorBoardLogger(Logger):
    def __init__(self, folder: RunFolder) -> None:
        self._axis = x_axis(folder.manifest())
        rows = read_rows(folder.metrics_file)
        # Events are dated as if the run had never been stopped, so that the "relative" axis shows `time/total`.
        self._start = time.time() - (rows[-1].get(TIME_TOTAL, 0.0) if rows else 0.0)
        events = folder.path / "tensorboard"
        events.mkdir(exist_ok=True)
        for earlier in events.glob("events.out.tfevents.*.rlrun"):  # it may hold rows from after the checkpoint
            earlier.unlink()
        self._writer = RecordWriter((events / f"events.out.tfevents.{time.time():.6f}.rlrun").open("wb"))
        self._writer.write(Event(wall_time=self._start, file_version="brain.Event:2").SerializeToString())
        for row in rows:
            self.row(row)

    def row(self, row: Row) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in row.items() if name != self._axis]
        when = self._start + row.get(TIME_TOTAL, 0.0)
        event = Event(wall_time=when, step=int(row[self._axis]), summary=Summary(value=values))
        self._writer.write(event.SerializeToString())
        self._writer.flush()

    def close(self, result: Result | None) -> None:
        self._writer.close()
