"""Ask Slurm's own programs about jobs, and have them cancel or requeue."""

import os
import re
import subprocess
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from rlrun.errors import NoAnswerError

DEFAULT_ARRAY_LIMIT = 1001  # Slurm's own default for MaxArraySize
_TIMEOUT_SECONDS = 60
_IDS_PER_CALL = 2000


class SlurmError(NoAnswerError):
    """A Slurm program is missing, refused, or did not answer."""

    def __init__(self, message: str, *, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting  # asking again will not help


@dataclass(frozen=True)
class ElementInfo:
    """What Slurm knows of one element of an array."""

    id: str
    state: str  # PENDING, RUNNING, FAILED, ...
    reason: str = ""
    exit_code: int = 0
    ended: float = 0.0  # Unix time


Elements = dict[tuple[str, int], ElementInfo]  # by the array's name and the element's index


class Slurm:
    def __init__(self, conf: str | None = None) -> None:
        """`conf` is the SLURM_CONF of the submission, which a later shell may lack."""
        # A user's defaults for these programs would filter or reshape the answers.
        self._variables = {
            k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SACCT_", "SCANCEL_", "SINFO_"))
        }
        self._variables |= {"SLURM_TIME_FORMAT": "%s"} | ({"SLURM_CONF": conf} if conf else {})

    def call(self, *command: str) -> str:
        # A client whose config file is missing retries for a minute.
        if not os.access(self._variables.get("SLURM_CONF", "/"), os.F_OK):
            raise SlurmError(f"{self._variables['SLURM_CONF']} is gone", lasting=True)
        try:
            done = subprocess.run(
                command,
                env=self._variables,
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
        options = ("--noheader", "--array", "--all", "--states=all", f"--name={','.join(names)}")
        return dict(parse_elements(self.call("squeue", *options, columns)))

    def history(self, ids: Collection[str]) -> Elements:
        """Jobs in the accounting database. Nothing on a cluster that has none."""
        options = ("--noheader", "--allocations", "--parsable2", "--allusers", f"--jobs={','.join(ids)}")
        try:
            listing = self.call("sacct", *options, "--format=JobName,JobID,State,ExitCode,End")
        except SlurmError:
            return {}
        return dict(parse_elements(listing))

    def array_limit(self) -> int:
        """The most elements that one array may have."""
        limits = re.findall(r"(?:MaxArraySize\s*= |max_array_tasks=)(\d+)", self.call("scontrol", "show", "config"))
        return max(1, min(map(int, limits), default=DEFAULT_ARRAY_LIMIT))

    def cancel(self, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), _IDS_PER_CALL):
            self.call("scancel", "--quiet", *ids[start : start + _IDS_PER_CALL])

    def exclude_node(self, job_id: str, node: str, partition: str) -> None:
        """Keep a pending job off `node`, provided that this leaves it somewhere to run."""
        excluded = self.call("squeue", "--noheader", f"--jobs={job_id}", "--format=%x").split()
        excluded = self.call("scontrol", "show", "hostnames", ",".join([*excluded, node])).split()
        if set(self.call("sinfo", "--noheader", "--Node", f"--partition={partition}", "-o%N").split()) - set(excluded):
            self.call("scontrol", "update", f"JobId={job_id}", f"ExcNodeList={','.join(excluded)}")


def parse_elements(listing: str) -> Iterator[tuple[tuple[str, int], ElementInfo]]:
    """Read lines of name|id|state|exit code|end|reason. An id is 26, 26_3 or, from sacct, 26_[0-3,7%2]."""
    for line in listing.splitlines():
        name, job_id, state, code, end, reason = (*map(str.strip, line.split("|")), "", "", "", "", "")[:6]
        if not state:
            continue
        array_id, _, indices = job_id.partition("_")
        # squeue gives a wait status; sacct gives code:signal.
        exit_code = int(code) >> 8 if code.isdigit() else int(code.partition(":")[0] or 0)
        ended = float(end if end.isdigit() else 0)
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", indices.partition("%")[0] or "0"):
            for index in range(int(first), int(last or first) + 1):
                own_id = f"{array_id}_{index}" if indices else array_id
                yield (name, index), ElementInfo(own_id, state.split()[0], reason, exit_code, ended)
