"""The process of a probe's job. It starts the script, reads its trace as it grows, and ends it once that is clear."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from rlrun.launch.watch.supervisor import Injection, Look, supervise
from rlrun.probes.catalog import PROBES
from rlrun.probes.options import ENV_ID, Actions, ProbeOptions
from rlrun.probes.probe import Probe
from rlrun.probes.trace import count_steps, read_trace

TRACE_FOLDER = "trace"  # in the job's output folder

_IN_FLIGHT = 64  # steps; the newest ones of several workers may not all be written yet


@dataclass(frozen=True)
class Run:
    """One run of one probe."""

    options: ProbeOptions
    name: str
    actions: Actions
    seed: int
    index: int  # among the runs of that seed

    @property
    def probe(self) -> Probe:
        return PROBES[self.name](self.options, self.actions)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Run":
        fields = json.loads(text)
        return cls(**fields | {"options": ProbeOptions(**fields["options"])})


def main(stored_run: str, out_folder: str, *command: str) -> None:
    run, folder = Run.from_json(stored_run), Path(out_folder) / TRACE_FOLDER
    probe, seen = run.probe, 0
    task = probe.task(run.index)

    def look() -> Look:
        nonlocal seen
        steps = count_steps(folder, task.action_size)
        if steps >= probe.budget:
            return Look(steps, "the probe's budget is spent")
        if steps - _IN_FLIGHT > 1.02 * seen:
            if probe.clear_at(read_trace(folder, task.action_size)[: steps - _IN_FLIGHT], after=seen):
                return Look(steps, "the probe has its answer")
            seen = steps - _IN_FLIGHT
        return Look(steps)

    folder.mkdir()
    (folder / "task.json").write_text(json.dumps(task.to_json() | {"env_id": ENV_ID, "seed": run.seed}))
    hooks = {"gymnasium": "rlrun_probe_env:register"}
    injection = Injection(Path(__file__).parent / "injected", hooks, {"RLRUN_PROBE": str(folder)})
    supervise(Path(out_folder), command, injection, look, run.options.hang_seconds)
