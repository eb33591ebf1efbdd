"""Against a real Slurm without sacct, unless a test starts its own."""

import contextlib
import fcntl
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil
import pytest

from rlrun.config.launcher import LauncherSettings
from rlrun.errors import UsageError
from rlrun.launch.jobs.job import OUT, driver_job
from rlrun.launch.jobs.state import LOCK_FILE
from rlrun.launch.launcher import describe_jobs, run_jobs, submit_jobs
from rlrun.launch.monitor.cancel import cancel_jobs
from rlrun.launch.monitor.status import job_statuses, wait_for
from rlrun.launch.slurm.client import Slurm
from rlrun.launch.snapshot.freeze import take_snapshot
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import last_row, read_rows, without_time
from tests.support import toy_learner
from tests.support.cluster import ARRAY_LIMIT, ON_THE_CLUSTER, running_cluster, wait_until
from tests.support.jobs import GATED, commit_files, notes, open_gate, script_jobs, states, wait_for_start
from tests.support.library import Library
from tests.support.program import CHECKOUT, TINY_RUN, rlrun
from tests.support.projects import commit

pytestmark = [ON_THE_CLUSTER, pytest.mark.usefixtures("cluster")]

WHERE = "note('where', ' '.join(os.environ[k] for k in ('SLURM_JOB_ID', 'CUDA_VISIBLE_DEVICES', 'OMP_NUM_THREADS')))"


def slurm(**settings):
    return LauncherSettings(name="slurm", **{"mem_gb": 1, "timeout_min": 30} | settings)


def submitted(jobs):
    with submit_jobs(jobs) as submission:
        return list(submission.statuses.values())


def ended(jobs):
    return wait_for(job_statuses([job.folder for job in jobs]))


def slurm_state(cluster, status):
    return cluster.run("squeue", "--noheader", "--states=all", f"--jobs={status.slurm_id}", "--format=%T")


def test_an_array_over_the_limit_is_split_and_a_crash_is_a_failed_job(cluster):
    jobs = script_jobs({"crash": "1 / 0"} | {f"job{index}": WHERE for index in range(ARRAY_LIMIT)}, slurm(cpus=2))
    crash, *others = run_jobs(jobs)
    assert (crash.state, crash.cause) == ("failed", "exit code 1: ZeroDivisionError: division by zero")
    assert {status.state for status in others} == {"finished"}
    assert len({status.slurm_id.partition("_")[0] for status in (crash, *others)}) == 2
    assert all(re.fullmatch(r"\d+ [01] 2", notes(job, "where")[0]) for job in jobs[1:])
    wait_until(lambda: not cluster.queue())
    assert (slurm_state(cluster, crash), slurm_state(cluster, others[0])) == ("FAILED", "COMPLETED")


def test_a_queued_job_runs_the_code_of_its_submission_from_the_script_of_the_dry_run(cluster, tmp_path, monkeypatch):
    root = tmp_path / "Zoë's work"
    commit = commit_files(root, {"lib.py": "VALUE = 'submitted'"})
    monkeypatch.chdir(root)
    monkeypatch.setenv("PYTHONPATH", str(root))
    monkeypatch.setenv("WANDB_API_KEY", key := "k" * 40)
    script = "import lib; note('saw', f'{lib.VALUE} {os.environ[\"RLRUN_CODE\"]}'); print(os.environ, sys.argv)"
    launcher = slurm(sbatch={"hold": True}, setup=("cd /", "echo $WANDB_API_KEY"))
    (job,) = script_jobs({"job": script}, launcher, arguments=["--token", token := "t" * 40])
    (status,) = submitted([job])
    assert "JobHeld" in status.cause and submitted([job])[0].slurm_id == status.slurm_id
    commit_files(root, {"lib.py": "VALUE = 'edited'"})
    cluster.run("scontrol", "release", status.slurm_id)
    assert ended([job])[0].state == "finished"
    assert notes(job, "saw")[0].startswith("submitted") and commit in notes(job, "saw")[0]
    (sbatch,) = Path(status.batch).glob("*/[0-9]*_submission.sh")
    assert sbatch.read_text().replace(Path(status.batch).name, "BATCH") in describe_jobs([job])
    stored = b"".join(file.read_bytes() for file in Path("runs").rglob("*") if file.is_file())
    assert key.encode() not in stored and token.encode() not in stored


def test_packed_runs_share_a_gpu_within_the_caps(cluster):
    launcher = slurm(runs_per_gpu=2, max_queued=2, max_parallel=1)
    jobs = script_jobs({f"job{index}": WHERE + GATED for index in range(6)}, launcher, resumable=True)
    submitted(jobs)
    wait_for_start(jobs[0])
    wait_for_start(jobs[1])
    assert sorted(cluster.queue("%T %C %m")) == ["PENDING 2 2G", "RUNNING 2 2G"]
    assert notes(jobs[0], "where") == notes(jobs[1], "where")
    assert states(jobs) == ["running", "running", *["pending"] * 4]
    cancel_jobs([jobs[0].folder])
    open_gate()
    assert [status.state for status in ended(jobs)] == ["cancelled", *["finished"] * 5]


def test_serial_jobs_run_in_order_in_one_slurm_job():
    statuses = run_jobs(script_jobs(dict.fromkeys("cab", "note('../order', here.name)"), slurm()), serial=True)
    assert Path("runs/order").read_text().split() == list("cab")
    assert len({status.slurm_id for status in statuses}) == 1


def test_a_live_submission_takes_more_jobs_and_cancels_one_that_runs_and_one_that_is_queued(cluster):
    running, later = script_jobs({"running": GATED, "later": ""}, slurm(), resumable=True)
    (held,) = script_jobs({"held": ""}, slurm(sbatch={"hold": True}))
    with submit_jobs([running, held]) as submission:
        completed = submission.as_completed()
        submission.submit([later, running])
        submission.cancel(held)
        assert {next(completed).name, next(completed).name} == {"held", "later"}
        wait_for_start(running)
        submission.cancel(running)
        assert [status.name for status in completed] == ["running"]
    assert states([running, held, later]) == ["cancelled", "cancelled", "finished"]
    assert len(notes(running, "started")) == len(notes(running, "saved")) == 1
    assert "PENDING" not in cluster.queue("%T")


def test_waiting_for_local_jobs_asks_nothing_of_slurm_which_may_be_slow_to_answer(monkeypatch):
    jobs = script_jobs({"held": ""}, slurm(sbatch={"hold": True})) + script_jobs({"local": ""})
    with submit_jobs(jobs) as submission:
        monkeypatch.setattr(Slurm, "call", lambda *_: pytest.fail("the pool stood still for Slurm"))
    assert [status.state for status in submission.statuses.values()] == ["pending", "finished"]


def test_runs_and_chains_save_and_go_on_after_a_requeue_a_warning_and_a_bare_signal(cluster):
    actions = {
        "requeue": ["scontrol", "requeue"],
        "warning": ["scancel", "--signal=USR2"],
        "signal": ["scancel", "--signal=TERM"],
    }
    jobs = script_jobs(dict.fromkeys(actions, GATED), slurm(), resumable=True)
    # A script that starts from nothing, and that exits 0 when it is stopped.
    foreign = "note('out', sys.argv[2])" + GATED.replace("_exit(3)", "_exit(0)")
    jobs += script_jobs({"foreign": foreign}, slurm(), private=True, arguments=[OUT])
    scripts = {"crashes": "os.abort()", "done": "", "stopped": GATED, "left": ""}
    chain = script_jobs(scripts, slurm(gpus=0), resumable=True, chain="seeds")
    (chain_id,) = {status.slurm_id for status in submitted(chain)}
    for job, status in zip(jobs, submitted(jobs), strict=True):
        wait_for_start(job)
        cluster.run(*actions.get(job.name, actions["requeue"]), status.slurm_id)
    wait_for_start(chain[2])
    assert states(chain) == ["failed", "finished", "running", "pending"]
    cluster.run(*actions["requeue"], chain_id)
    wait_until(lambda: all(notes(job, "saved") for job in (*jobs, chain[2])))
    open_gate()
    assert [(s.state, s.attempt, s.requeues) for s in ended(jobs)] == [("finished", 2, 1)] * 4
    assert len(set(notes(jobs[-1], "out"))) == 2
    assert [(s.exit_code, s.attempt) for s in ended(chain)] == [(-6, 1), (0, 1), (0, 2), (0, 1)]


def test_preemption_requeues_up_to_the_cap(cluster):
    jobs = script_jobs({"allowed": GATED}, slurm(max_requeues=1), resumable=True)
    jobs += script_jobs({"capped": GATED}, slurm(max_requeues=0), resumable=True)
    submitted(jobs)
    for job in jobs:
        wait_for_start(job)
    cluster.run("sbatch", "--partition=urgent", "--nodes=2", "--cpus-per-task=8", "--wait", "--wrap=true")
    assert all(notes(job, "saved") for job in jobs)
    open_gate()
    allowed, capped = ended(jobs)
    assert (allowed.state, allowed.requeues) == ("finished", 1)
    assert capped.state == "lost" and "max_requeues" in capped.cause


def test_a_nodes_fault_is_retried_on_another_node():
    faulty = """
    note("nodes", os.environ["SLURMD_NODENAME"])
    if len(set((here / "nodes").read_text().split())) == 1:
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
    """
    (job,) = script_jobs({"job": faulty}, slurm(max_requeues=1))
    assert run_jobs([job])[0].state == "finished"
    assert sorted(notes(job, "nodes")) == ["n1", "n2"]


def test_a_run_goes_on_after_its_node_is_lost(cluster):
    (job,) = script_jobs({"job": GATED}, slurm(), resumable=True)
    submitted([job])
    process = psutil.Process(wait_for_start(job))
    keeper, supervisor = process.parents()[:2]
    family, (node,) = [supervisor, keeper, process], cluster.queue("%N")
    # As on a dead node, none gets to write a word. Slurm's SIGCONT wakes them, so the state's lock is held too.
    with (job.folder / LOCK_FILE).open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for member in family:
            member.suspend()
        cluster.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    open_gate()
    try:  # the node stays down meanwhile: Slurm would hold a job that it sent back to what is left of itself there
        wait_until(lambda: states([job]) == ["finished"])
    finally:
        cluster.run("scontrol", "update", f"NodeName={node}", "State=RESUME")
    assert [(status.state, status.attempt, status.requeues) for status in ended([job])] == [("finished", 2, 1)]


def test_cancelled_jobs_stay_cancelled_whoever_cancels_them(cluster):
    jobs = script_jobs(dict.fromkeys("abcd", GATED), slurm(max_parallel=2), resumable=True)
    statuses = submitted(jobs)
    wait_for_start(jobs[0])
    wait_for_start(jobs[1])
    cluster.run("scancel", statuses[2].slurm_id)  # a pending element, which Slurm then forgets
    assert states(jobs) == ["running", "running", "cancelled", "pending"]
    rlrun("cancel", jobs[3].folder)
    cluster.run("scancel", statuses[0].slurm_id)
    rlrun("cancel", jobs[1].folder, env={"SLURM_CONF": "/nonexistent"})  # the submission's config is remembered
    wait_until(lambda: not cluster.queue())
    assert states(jobs) == ["cancelled"] * 4
    assert [bool(notes(job, "saved")) for job in jobs] == [True, True, False, False]


def test_a_refused_array_leaves_nothing_queued_and_no_folder(cluster):
    jobs = script_jobs({"fine": GATED}, slurm(sbatch={"hold": True})) + script_jobs(
        {"bad": ""}, slurm(partition="gpus")
    )
    with pytest.raises(UsageError, match=r"(?s)invalid partition.*--partition=gpus"):
        submitted(jobs)
    assert not cluster.queue() and not any(job.folder.exists() for job in jobs)


def test_waiting_ends_for_jobs_that_cannot_start_or_cannot_report(cluster):
    jobs = script_jobs({"long": ""}, slurm(timeout_min=10**5))
    jobs += script_jobs({"setup": ""}, slurm(setup=("echo no such module; exit 1",)))
    jobs += script_jobs({"hog": "held = b'x' * 400_000_000; time.sleep(600)"}, slurm(mem_gb=0.2))
    long, setup, hog = run_jobs(jobs)
    assert long.state == "pending" and "PartitionTimeLimit" in long.cause
    assert setup.state == "lost" and "no such module" in setup.cause
    assert hog.state == "out_of_memory"
    rlrun("resume", long.folder, "launcher.timeout_min=5")
    rlrun("status", "--wait", long.folder)
    assert slurm_state(cluster, long) == "CANCELLED"


def test_a_job_waits_for_files_that_its_node_sees_late(cluster):
    (job,) = script_jobs({"job": ""}, slurm(sbatch={"hold": True}))
    (status,) = submitted([job])
    hidden = job.folder.rename("hidden")
    cluster.run("scontrol", "release", status.slurm_id)
    wait_until(lambda: any("supervising" in log.read_text() for log in Path(status.batch).glob("*/*.out")))
    hidden.rename(job.folder)
    assert ended([job])[0].state == "finished"


def test_a_status_is_not_handed_over_before_the_files_that_go_with_it():
    (job,) = script_jobs({"job": "note('score', 1)"}, slurm(file_delay_seconds=600))
    run_jobs([job])
    hidden = (job.folder / "score").rename("hidden")
    with ThreadPoolExecutor() as waiter:
        status = waiter.submit(run_jobs, [job])
        assert not wait([status], timeout=0.5).done
        hidden.rename(job.folder / "score")
        assert status.result()[0].state == "finished"


def test_a_driver_without_a_gpu_submits_jobs_of_its_own(cluster):
    inner = script_jobs({"inner": WHERE}, slurm(cpus=3, sbatch={"hold": True}))
    submitted(inner)
    cancel_jobs([inner[0].folder])
    arguments = ["resume", str(inner[0].folder), "launcher.sbatch.hold=false"]
    driver = driver_job("driver", Path("runs/driver"), arguments, take_snapshot(Path.cwd()), slurm())
    (status,) = run_jobs([driver])
    assert status.state == "finished", status.log.read_text()
    assert "gres" not in cluster.run("scontrol", "show", "job", status.slurm_id)
    assert ended(inner)[0].state == "finished" and notes(inner[0], "where")[0].endswith(" 3")


def test_a_job_sees_all_its_gpus_or_none_and_the_shells_variables_whatever_the_sites_defaults(monkeypatch):
    for name, value in {"SBATCH_EXPORT": "NONE", "SBATCH_GRES": "gpu:1", "FROM_THE_SHELL": "kept"}.items():
        monkeypatch.setenv(name, value)
    script = "note('saw', [os.environ['CUDA_VISIBLE_DEVICES'].count(','), os.environ['FROM_THE_SHELL']])" + f"; {WHERE}"
    launchers = {"two": slurm(sbatch={"gres": "gpu:2", "cpus-per-gpu": 2}), "site": slurm(), "none": slurm(gpus=0)}
    jobs = [job for name, launcher in launchers.items() for job in script_jobs({name: script}, launcher)]
    assert [status.state for status in run_jobs(jobs)] == ["finished"] * 3
    assert [notes(job, "saw")[0] for job in jobs] == ["[1, 'kept']", "[0, 'kept']", "[0, 'kept']"]
    assert [len(notes(job, "where")[0].split()) for job in jobs] == [3, 3, 2]


def test_the_doctor_proves_a_partition_and_leaves_no_job(cluster):
    arguments = ["doctor", "--partition", "gpu", "launcher.gpus=0", "--json"]
    found = json.loads(rlrun(*arguments, env={"SBATCH_EXPORT": "NONE", "MUJOCO_GL": "disable"}).stdout)
    assert all(found[name]["ok"] for name in ("job", "training", "resume", "requeue", "variables")), found
    assert found["locks"]["verdict"] == "untested" and "they hold" in found["locks"]["detail"]
    assert "PartitionConfig" in rlrun(*arguments, "launcher.cpus=99", expect=1).stdout
    wait_until(lambda: not cluster.queue())


def test_a_sweep_with_the_default_resources_returns_at_once_and_is_followed_later(tmp_path):
    commit = commit_files(tmp_path, {"notes.txt": ""})
    rlrun("train", "-m", "seed=0,1", *TINY_RUN, "--partition", "gpu", "run_dir=runs/sweep")
    assert not list(Path("runs/sweep").glob("*/result.json"))
    report = json.loads(rlrun("status", "--wait", "--json", "runs/sweep").stdout)
    assert [(run["name"], run["state"]) for run in report["runs"]] == [("seed=0", "finished"), ("seed=1", "finished")]
    assert json.loads(Path("runs/sweep/seed=1/run.json").read_text())["commit"] == commit


def test_batched_seeds_are_one_job_and_each_has_its_own_result(compiler):
    batched = ["launcher.batch_seeds=3", "compile=true", "device=cpu"]
    rlrun("train", "-m", "seed=0,1,2", *TINY_RUN, *batched, "--partition", "gpu", "run_dir=runs/sweep")
    runs = json.loads(rlrun("status", "--wait", "--json", "runs/sweep").stdout)["runs"]
    assert [(run["state"], run["slurm_id"]) for run in runs] == [("finished", runs[0]["slurm_id"])] * 3
    results = [RunFolder(Path(f"runs/sweep/seed={seed}")).result() for seed in range(3)]
    assert [it.batched for it in results] == [3, 3, 3] and len({it.fingerprint for it in results}) == 3


def test_the_sbatch_entry_point_checks_a_release(cluster, tmp_path, monkeypatch):
    library = Library(tmp_path)
    library.commit("v1")
    monkeypatch.chdir(library.root)
    monkeypatch.setenv("RLRUN", str(Path(sys.executable).with_name("rlrun")))
    cluster.run("sbatch", "--wait", CHECKOUT / "slurm/release-check.sbatch", "--tag", "v1", "logger=none")
    assert len(library.record("v1")["cases"]["toy"]["scores"]) == 3
    assert all(run["slurm_id"] for run in json.loads(rlrun("status", "--json").stdout)["runs"])


@pytest.mark.slow
def test_probes_and_a_diff_find_a_bug_on_the_cluster():
    script, placeholders = Path(toy_learner.__file__).read_text(), ["--seed", "{seed}", "--steps", "5000", "--env-id"]
    suite = {"cases": {"toy": {"command": ["{python}", "train.py", *placeholders, "CartPole-v1"]}}}
    commit({"train.py": script, "rlrun-suite.yaml": json.dumps(suite)})
    commit({"train.py": script.replace("else values.argmax()", "else values.argmin()")})
    on_slurm = ["--partition", "gpu", "launcher.mem_gb=1"]
    assert "train.py:18, in act" in rlrun("diff", "HEAD~", "HEAD", *on_slurm, expect=1).stdout
    command = [sys.executable, "train.py", *placeholders, "{env_id}"]
    assert "learns: fail" in rlrun("probe", *on_slurm, "--actions", "discrete", "--", *command, expect=1).stdout
    assert {bool(run["slurm_id"]) for run in json.loads(rlrun("status", "--json").stdout)["runs"]} == {True}


def test_the_time_limit_warns_in_time_to_save(cluster):
    jobs = script_jobs({"resumable": GATED}, slurm(timeout_min=1), resumable=True)
    jobs += script_jobs({"foreign": GATED}, slurm(timeout_min=1))
    submitted(jobs)
    wait_until(lambda: all(notes(job, "saved") for job in jobs))
    open_gate()
    resumable, foreign = ended(jobs)
    assert (resumable.state, resumable.requeues) == ("finished", 1)
    assert (foreign.state, foreign.timed_out, foreign.attempt) == ("failed", True, 1)


@pytest.mark.parametrize("accounting", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_job_that_slurm_has_forgotten(monkeypatch, accounting):
    """Only sacct remembers why a job ended if it left no word itself."""
    with running_cluster("--conf", "MinJobAge=2", *["--accounting"] * accounting) as forgetful:
        for name, value in forgetful.variables.items():
            monkeypatch.setenv(name, value)
        jobs = script_jobs({"job": ""}, slurm(sbatch={"hold": True}, file_delay_seconds=0))
        forgetful.run("scancel", submitted(jobs)[0].slurm_id)
        wait_until(lambda: not forgetful.queue(states="all"))
        assert states(jobs) == ["cancelled" if accounting else "lost"]
    rlrun("status", "--wait", expect=3)  # with the cluster gone, too


@pytest.mark.slow
def test_a_training_run_that_is_preempted_and_requeued_ends_as_if_undisturbed(cluster):
    settings = [*TINY_RUN, "train.frames=30000", "compile=false", "eval.every=0"]
    rlrun("train", *settings, "--partition", "gpu", "run_dir=runs/disturbed")
    run = RunFolder(Path("runs/disturbed").absolute())
    wait_until(lambda: last_row(run.metrics_file), timeout=600)
    cluster.run("sbatch", "--partition=urgent", "--nodes=2", "--cpus-per-task=8", "--wait", "--wrap=true")
    wait_until(lambda: "Resuming" in run.log_file.read_text(), timeout=600)
    cluster.run("scontrol", "requeue", *cluster.queue())
    (report,) = json.loads(rlrun("status", "--wait", "--json", run.path).stdout)["runs"]
    assert report["requeues"] == 2
    rlrun("train", *settings, "run_dir=runs/calm")
    calm = RunFolder(Path("runs/calm"))
    assert run.result().fingerprint == calm.result().fingerprint
    assert [*map(without_time, read_rows(run.metrics_file))] == [*map(without_time, read_rows(calm.metrics_file))]
