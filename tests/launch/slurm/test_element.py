import signal
import time
from pathlib import Path
from types import SimpleNamespace

from rlrun.launch.jobs.claim import claim
from rlrun.launch.slurm import element
from tests.support.jobs import script_jobs


def test_a_script_that_exits_0_before_the_signal_reaches_its_supervisor_has_not_finished(monkeypatch):
    [job] = script_jobs({"quick": "pass"})
    array = Path("batch", "array").absolute()
    claim(job, None, array.parent, array.name)
    about = element.Element(
        folders=[job.folder], array_folder=array, index=0, width=1, cores=1, usable_seconds=600, file_delay=0
    )
    pool = element._ElementPool([job], about, "1")
    late = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: pool.signals.append(signal.SIGTERM))
    monkeypatch.setattr(element, "time", late)
    pool.run()
    assert (pool.latest[job.folder].state, pool.latest[job.folder].exit_code) == ("pending", 0)
