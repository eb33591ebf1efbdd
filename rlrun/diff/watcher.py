"""The process of one of a diff's jobs. It starts the script, and ends it at its limits or at the first difference."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rlrun.diff.compare import Difference, Rule, first_difference
from rlrun.diff.recording import OF_OPTIMISERS, Limits, Recording, count_events, read_recording
from rlrun.launch.jobs.state import read_state
from rlrun.launch.watch.supervisor import Injection, Look, supervise

RECORDING_FOLDER, KEPT_FOLDER = "recording", "kept"  # in the job's output folder

_HOOKS = {
    "gymnasium": "rlrun_recorder:watch_gymnasium",
    "pettingzoo.utils.env": "rlrun_recorder:watch_pettingzoo",
    "vmas.simulator.environment.environment": "rlrun_recorder:watch_vmas",
    "torch": "rlrun_recorder:watch_torch",
    "rlrun.nn.adam": "rlrun_recorder:watch_rlrun",
}
_SETTLING_STEPS = 50
_MOST_KEPT_BYTES = 512 * 2**20


@dataclass(frozen=True, kw_only=True)
class Run:
    """One run of one side. Runs of the same case know each other by name."""

    name: str
    side: int  # 0 is the old commit
    limits: Limits
    rule: Rule = field(default_factory=Rule)
    against: str | None = None  # it ends where it first differs from that run
    traces: bool = False  # note which lines of the changed files run
    keeps: bool = False  # keep every gradient and continuous action, for another run to follow
    # Go on with the gradients and actions of `against`, after recording its own. Rounding errors then cannot grow.
    # These are the streams to take them from, by name, where that is not their own.
    follows: Mapping[str, str] | None = None
    undone: Mapping[str, str] = field(default_factory=dict)  # texts in place of the commit's files


@dataclass(frozen=True)
class Order:
    """All that a job's watcher is told."""

    run: Run
    changed: Mapping[str, Mapping[str, str]]  # the paths of the changed files, by name and then by CRC-32
    hang_seconds: float

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Order":
        order = json.loads(text)
        run = order["run"] | {"limits": Limits(**order["run"]["limits"]), "rule": Rule(**order["run"]["rule"])}
        return cls(**order | {"run": Run(**run)})


class _Lookout:
    def __init__(self, run: Run, out: Path, case_folder: Path) -> None:
        self._run, self._out, self._case_folder = run, out, case_folder
        self._steps, self._seen, self._skipped = 0, 0, 0

    def other_out(self) -> Path | None:
        status = read_state(self._case_folder / self._run.against) if self._run.against else None
        return status.out if status else None

    def look(self) -> Look:
        # Reading takes longer as the recording grows, so it is done less often.
        count, self._skipped = count_events(self._out / RECORDING_FOLDER), self._skipped + 1
        if count == self._seen or self._skipped < count / 20_000:
            return Look(self._steps)
        self._seen, self._skipped = count, 0
        own = read_recording(self._out / RECORDING_FOLDER)
        self._steps = own.steps + own.updates
        if own.reaches(self._run.limits):
            return Look(self._steps, "the run has gone as far as it should")
        if sum(file.stat().st_size for file in self._out.glob(f"{KEPT_FOLDER}/*")) > _MOST_KEPT_BYTES:
            return Look(self._steps, "the run has kept as much as it may")
        if other_out := self.other_out():
            other = read_recording(other_out / RECORDING_FOLDER)
            if (found := first_difference(other, own, self._run.rule)) and _is_settled(found, other, own):
                return Look(self._steps, "the runs differ")
        return Look(self._steps)


def _is_settled(difference: Difference, old: Recording, new: Recording) -> bool:
    """An environment's difference needs some more steps after it.

    By then all workers have started and found their partners, and a few actions cannot repeat by mere chance.
    """
    return all(
        index is None or it[index].stage in OF_OPTIMISERS or it.steps > it.steps_at[index] + _SETTLING_STEPS
        for it, index in ((old, difference.old), (new, difference.new))
    )


def main(order_file: str, view: str, out_folder: str, *command: str) -> None:
    order, out = Order.from_json(Path(order_file).read_text()), Path(out_folder)
    run, folder = order.run, out / RECORDING_FOLDER
    lookout = _Lookout(run, out, Path(order_file).parent)
    for path, text in run.undone.items():
        (file := Path(view, path)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8", "surrogateescape")
    folder.mkdir()
    (out / KEPT_FOLDER).mkdir()
    followed = None if run.follows is None else lookout.other_out()
    settings = {
        "changed": order.changed,
        "undone": run.undone,
        "keep_in": run.keeps and str(out / KEPT_FOLDER),
        "follow": followed and str(followed / KEPT_FOLDER),
        "partners": run.follows,
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    at_once = "trace" if run.traces else "undo" if run.undone else None
    hooks = _HOOKS | ({"sys": f"rlrun_changed_files:{at_once}"} if at_once else {})
    # Compiled code would hide its optimiser from the recorder.
    variables = {"RLRUN_DIFF": str(folder), "TORCHDYNAMO_DISABLE": "1"}
    injection = Injection(Path(__file__).parent / "injected", hooks, variables)
    supervise(out, command, injection, lookout.look, order.hang_seconds)
