"""Ask Slurm's own programs about jobs, and have them cancel or requeue."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rlrun.errors import NoAnswerError, UsageError

T = TypeVar("T")

DEFAULT_ARRAY_LIMIT = 1001  # Slurm's own default for MaxArraySize
_TIMEOUT_SECONDS = 60
_IDS_PER_CALL = 2000
_LONGEST_PAUSE = 30
_CLUSTERS = "SLURM_CLUSTERS"
_BUSY = re.compile(
    r"gave no answer|Socket timed out|Unable to contact slurm controller|Zero Bytes were transmitted|standby mode"
    r"|Connection (refused|reset|timed out)|Communication \w+ failure|temporarily unavailable|rate limit"
)


class SlurmError(NoAnswerError):
    """A Slurm program is missing, refused, or did not answer."""

    def __init__(self, message: str, *, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting  # asking again will not help


def is_busy(message: str) -> bool:
    """Whether an error says only that the controller did not answer. It may still have done what was asked."""
    return _BUSY.search(message) is not None


def patiently(request: Callable[[], T], seconds: float) -> T:
    """Repeat `request` for up to `seconds` while the controller is busy, less and less often."""
    deadline, pause = time.monotonic() + seconds, 2
    while True:
        try:
            return request()
        except SlurmError as error:
            if not is_busy(str(error)) or time.monotonic() + pause > deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


class Site(NamedTuple):
    array_limit: int = DEFAULT_ARRAY_LIMIT  # the most elements that one array may have
    accounting: bool = True


@dataclass(frozen=True)
class ElementInfo:
    """What Slurm knows of one element of an array."""

    id: str
    state: str  # PENDING, RUNNING, FAILED, ...
    reason: str = ""
    exit_code: int = 0
    ended: float = 0.0  # Unix time


Elements = dict[tuple[str, int], ElementInfo]  # by the array's name and the element's index


@dataclass(frozen=True)
class Slurm:
    """A cluster as a submission saw it. Its batch stores this, since a later shell may have other variables."""

    conf: str | None = None
    cluster: str | None = None  # one of several at a site; "" is the default one, and None whichever the shell names
    user: int | None = None
    accounting: bool = True

    @classmethod
    def here(cls) -> "Slurm":
        """The cluster that sbatch would choose in this shell."""
        cluster = os.environ.get(_CLUSTERS) or os.environ.get("SBATCH_CLUSTERS", "")
        if "," in cluster or cluster == "all":  # an id to cancel would then stand for a job on each of them
            raise UsageError(f"{_CLUSTERS} or SBATCH_CLUSTERS is {cluster!r}. Set it to one cluster, or unset it.")
        conf = os.environ.get("SLURM_CONF")
        return cls(conf and str(Path(conf).absolute()), cluster, os.getuid())

    @classmethod
    def of_batch(cls, about: Mapping[str, Any]) -> "Slurm":
        return cls(**{name: about[f"slurm_{name}"] for name in vars(cls()) if f"slurm_{name}" in about})

    def for_batch(self) -> dict[str, Any]:
        return {f"slurm_{name}": value for name, value in vars(self).items()}

    def _variables(self) -> dict[str, str]:
        # A user's defaults for these programs would filter or reshape the answers.
        hidden = ("SQUEUE_", "SACCT_", "SCANCEL_", "SINFO_", *[_CLUSTERS] * (self.cluster is not None))
        own = {"SLURM_TIME_FORMAT": "%s", "SLURM_CONF": self.conf, _CLUSTERS: self.cluster}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
        return inherited | {name: value for name, value in own.items() if value}

    def _own_jobs(self) -> list[str]:
        """Without this the controller sends the whole cluster's queue, and the client filters it."""
        return [] if self.user is None else [f"--user={self.user}"]

    def call(self, *command: str) -> str:
        variables = self._variables()
        # A client whose config file is missing retries for a minute.
        if not os.access(variables.get("SLURM_CONF", "/"), os.F_OK):
            raise SlurmError(f"{variables['SLURM_CONF']} is gone", lasting=True)
        try:
            done = subprocess.run(
                command,
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
            )
        except OSError:
            raise SlurmError(f"{command[0]} is not installed here", lasting=True) from None
        except subprocess.TimeoutExpired:
            raise SlurmError(f"{command[0]} gave no answer in {_TIMEOUT_SECONDS} s") from None
        if done.returncode:
            raise SlurmError(f"{command[0]} failed: {done.stderr.strip().rpartition(chr(10))[2]}")
        return done.stdout

    # Arrays are looked up by name: an id can be reused, and is not known if the submitter died just after sbatch.
    def queue(self, names: Collection[str]) -> Elements:
        """Jobs that are live, or that ended in the last few minutes."""
        columns = "--Format=Name:|,JobArrayID:|,State:|,exit_code:|,EndTime:|,Reason:|"
        options = ("--noheader", "--array", "--all", "--states=all", *self._own_jobs(), f"--name={','.join(names)}")
        return _latest(self.call("squeue", *options, columns))

    def history(self, ids: Collection[str]) -> Elements:
        """Jobs in the accounting database. Nothing on a cluster that has none, or if it does not answer."""
        options = ["--noheader", "--allocations", "--parsable2", "--allusers", f"--jobs={','.join(ids)}"]
        options += [f"--clusters={self.cluster}"] * bool(self.cluster)  # sacct does not read the variable
        try:
            listing = self.accounting and self.call("sacct", *options, "--format=JobName,JobID,State,ExitCode,End")
        except SlurmError:
            return {}
        return _latest(listing or "")

    def site(self) -> Site:
        config = self.call("scontrol", "show", "config")
        limits = re.findall(r"(?:MaxArraySize\s*= |max_array_tasks=)(\d+)", config)
        accounting = re.search(r"^AccountingStorageType\s*= \S*slurmdbd", config, re.MULTILINE)
        return Site(max(1, min(map(int, limits), default=DEFAULT_ARRAY_LIMIT)), accounting is not None)

    def cancel_named(self, name: str) -> None:
        self.call("scancel", "--quiet", *self._own_jobs(), f"--name={name}")

    def cancel(self, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), _IDS_PER_CALL):
            self.call("scancel", "--quiet", *ids[start : start + _IDS_PER_CALL])

    def exclude_node(self, job_id: str, node: str, partition: str) -> None:
        """Keep a pending job off `node`, provided that this leaves it somewhere to run."""
        excluded = self.call("squeue", "--noheader", f"--jobs={job_id}", "--format=%x").split()
        excluded = self.call("scontrol", "show", "hostnames", ",".join([*excluded, node])).split()
        if set(self.call("sinfo", "--noheader", "--Node", f"--partition={partition}", "-o%N").split()) - set(excluded):
            self.call("scontrol", "update", f"JobId={job_id}", f"ExcNodeList={','.join(excluded)}")


def _latest(listing: str) -> Elements:
    """An element is listed twice if it was submitted again after a timeout, or has a sibling in a federation."""

    def rank(entry: tuple[object, ElementInfo]) -> tuple[bool, int]:
        array_id = entry[1].id.partition("_")[0]
        return entry[1].state != "REVOKED", int(array_id) if array_id.isdecimal() else 0

    return dict(sorted(parse_elements(listing), key=rank))


def parse_elements(listing: str) -> Iterator[tuple[tuple[str, int], ElementInfo]]:
    """Read lines of name|id|state|exit code|end|reason. An id is 26, 26_3 or, from sacct, 26_[0-3,7%2]."""
    for line in listing.splitlines():
        name, job_id, state, code, end, reason = (*map(str.strip, line.split("|")), "", "", "", "", "")[:6]
        if not state:
            continue
        array_id, _, indices = job_id.partition("_")
        # squeue of 22.05 gives a wait status; later ones, and sacct, give code:signal.
        exit_code = int(code) >> 8 if code.isdigit() else int(code.partition(":")[0] or 0)
        ended = float(end if end.isdigit() else 0)
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", indices.partition("%")[0] or "0"):
            for index in range(int(first), int(last or first) + 1):
                own_id = f"{array_id}_{index}" if indices else array_id
                yield (name, index), ElementInfo(own_id, state.split()[0], reason, exit_code, ended)
