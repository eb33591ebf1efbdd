"""Settings of the `launcher` group."""

import dataclasses
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from rlrun.config.checking import NonNegative, NonNegativeInt, Positive, PositiveInt, settings

MAX_BATCH_SEEDS = 128  # each holds several files open
# rlrun finds, signals and restarts its jobs through these.
_OWN_OPTIONS = {"array", "job-name", "output", "error", "open-mode", "signal", "no-requeue", "wrap", "wait", "clusters"}
GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task", "tres-per-task")


def _one_line(text: str) -> str:
    if not text or not text.isprintable():
        raise ValueError("should be one line of text")
    return text


Line = Annotated[str, AfterValidator(_one_line)]


@settings
class LauncherSettings:
    """Where a job runs and what it asks for. docs/reference/settings.md describes each key."""

    name: Literal["local", "slurm"] = "local"
    max_parallel: PositiveInt | None = None
    cpus: PositiveInt = 1
    gpus: NonNegativeInt = 1
    runs_per_gpu: PositiveInt | None = None
    batch_seeds: Annotated[PositiveInt, Field(le=MAX_BATCH_SEEDS)] | Literal["auto"] = "auto"
    timeout_min: Positive | None = None
    grace_seconds: Positive = 90
    snapshot_mb: Positive = 200

    # Slurm only
    partition: Line | None = None
    cpu_partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    mem_gb: Positive | None = None
    max_queued: PositiveInt | None = None
    max_requeues: NonNegativeInt = 5
    file_delay_seconds: NonNegative = 60
    setup: tuple[str, ...] = ()
    sbatch: dict[str, bool | int | float | Line] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        for option in self.sbatch:
            if not re.fullmatch(r"[a-z][a-z_-]+", option):
                raise ValueError(f"launcher.sbatch: {option!r} should be a long option's name, such as mail-type.")
            if option.replace("_", "-") in _OWN_OPTIONS:
                raise ValueError(f"launcher.sbatch cannot set {option!r}: rlrun depends on it.")

    @property
    def sbatch_options(self) -> dict[str, bool | int | float | str]:
        """`sbatch`, by the names that sbatch knows. False turns off an option that a variable of the shell sets."""
        return {option.replace("_", "-"): value for option, value in self.sbatch.items()}

    @property
    def names_gpus(self) -> bool:
        """Whether an sbatch option takes the place of `gpus`."""
        return any(names_gpus(option, value) for option, value in self.sbatch_options.items())

    @property
    def asks_for_gpus(self) -> bool:
        return self.gpus > 0 or (self.name == "slurm" and self.names_gpus)


def names_gpus(option: str, value: object) -> bool:
    """A `gres` may be for something else, such as a local disk. Shards and MPS are parts of a GPU."""
    return option in GPU_OPTIONS and value is not False and bool(re.search("gpu|shard|mps", f"{option}={value}"))
