"""Record what the Slurm on the PATH answers to rlrun's questions, into tests/fixtures/slurm/VERSION.json.

Run it from the checkout with `python -m tests.support.record_slurm`. It takes about two minutes.
"""

import json
import os
import re
import signal
import time

from rlrun.launch.slurm.client import Slurm, SlurmError
from rlrun.launch.slurm.states import UNFINISHED_EXIT
from tests.support.cluster import running_cluster, wait_until
from tests.support.program import CHECKOUT

JOBS = {
    "running": [],
    "failed": [f"--wrap=exit {UNFINISHED_EXIT}"],
    "cancelled": [],
    "timed_out": [],
    "requeued": [],
    "throttled": ["--array=0-2%1"],
    "held": ["--hold"],
    "too_long": ["--time=2-0"],
    "waiting": ["--exclusive", "--nodes=2"],
}


class Recording(Slurm):
    def call(self, *command):
        reply = super().call(*command)
        replies[command[0]] = reply
        return reply


def record(cluster):
    os.environ.update(cluster.variables)
    slurm, ids = Recording(user=os.getuid()), {}
    for name, options in JOBS.items():
        shared = [f"--job-name={name}", f"--output={cluster.home}/{name}.log", "--wrap=srun sleep 600"]
        ids[name] = cluster.run("sbatch", "--parsable", *shared, *options)
    wait_until(lambda: len(cluster.queue(states="running")) == 5)
    time.sleep(3)
    cluster.run("scancel", ids["cancelled"])
    cluster.run("scontrol", "update", f"JobId={ids['timed_out']}", "EndTime=now+1")
    wait_until(lambda: cluster.queue(states="timeout"))
    cluster.run("scontrol", "requeue", ids["requeued"])
    wait_until(lambda: ids["requeued"] in cluster.queue(states="pending"))
    time.sleep(5)
    replies.clear()
    slurm.queue(JOBS)
    slurm.history(ids.values())
    slurm.site()
    config = re.findall(r"^(?:AccountingStorageType|MaxArraySize|SchedulerParameters) .*\n", replies["scontrol"], re.M)
    logs = {name: (cluster.home / f"{name}.log").read_text() for name in ("cancelled", "timed_out", "requeued")}
    controller = int((cluster.home / "controller/pid").read_text())
    os.kill(controller, signal.SIGSTOP)
    try:
        slurm.queue(JOBS)
    except SlurmError as error:
        replies["timeout"] = str(error).removeprefix("squeue failed: ")
    finally:
        os.kill(controller, signal.SIGCONT)
    return replies | {"scontrol": "".join(config), "logs": logs, "ids": ids}


if __name__ == "__main__":
    replies, recorded, path = {}, {}, os.environ["PATH"]
    for name, options in {"with accounting": ["--accounting"], "without accounting": []}.items():
        os.environ["PATH"] = path
        with running_cluster("--requeue-delay", 120, "--max-array", 50, "--conf", "MessageTimeout=3", *options) as it:
            recorded[name], version = record(it), re.search(r"\d+\.\d+", it.run("sinfo", "--version"))[0]
    (CHECKOUT / f"tests/fixtures/slurm/{version}.json").write_text(json.dumps(recorded, indent=1) + "\n")
