import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from rlrun.config.checking import check
from rlrun.config.compose import load_config
from rlrun.config.launcher import LauncherSettings
from rlrun.errors import UsageError
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.resources import driver_resources
from rlrun.launch.launcher import describe_jobs
from rlrun.launch.slurm import submit
from rlrun.launch.slurm.plan import plan
from tests.support.jobs import write_files
from tests.support.program import CHECKOUT


def jobs_asking(count, **settings):
    launcher = LauncherSettings(name="slurm", **settings)
    folders = [Path(f"{launcher.cpus} cpus", str(index)) for index in range(count)]
    return [Job(name="job", folder=folder, command=[], snapshot=None, launcher=launcher) for folder in folders]


@given(
    sizes=st.lists(st.integers(1, 40), min_size=1, max_size=3),
    limit=st.integers(1, 12),
    caps=st.fixed_dictionaries(
        {
            "max_parallel": st.none() | st.integers(1, 30),
            "max_queued": st.none() | st.integers(3, 30),
            "runs_per_gpu": st.none() | st.integers(1, 5),
        }
    ),
)
def test_every_job_has_one_place_and_every_limit_holds(sizes, limit, caps):
    jobs = [job for group, size in enumerate(sizes) for job in jobs_asking(size, cpus=group + 1, **caps)]
    arrays = plan(jobs, limit)
    placed = [(job, array) for array in arrays for element in array.elements for job in element]
    assert sorted(job.folder for job, _ in placed) == sorted(job.folder for job in jobs)
    assert all(job.launcher == array.launcher for job, array in placed)
    assert all(0 < len(array.elements) <= limit and all(array.elements) and array.throttle > 0 for array in arrays)
    assert sum(len(array.elements) for array in arrays) <= (caps["max_queued"] or len(jobs))
    # One array of each chain runs at a time, at the throttle of the chain's first.
    assert sum(array.throttle for array in arrays if array.after is None) <= (caps["max_parallel"] or len(jobs))
    followers = [array for array in arrays if array.after is not None]
    assert all(array.throttle == arrays[array.after].throttle for array in followers)
    assert len({array.after for array in followers}) == len(followers)


def test_a_chain_stays_whole_and_in_order_in_one_element_that_fits_its_largest_job():
    small, (large,) = jobs_asking(5, runs_per_gpu=2), jobs_asking(1, cpus=4, runs_per_gpu=2)
    a1, b1, a2, alone, a3, b2 = (
        replace(job, chain=name) for job, name in zip([*small, large], [*"aba", "", *"ab"], strict=True)
    )
    packed, wide = plan([a1, b1, a2, alone, a3, b2], 100)
    assert (packed.elements, packed.width, packed.gpu_hours) == ([[a1, a2, a3, alone]], 2, 3)
    assert (wide.elements, wide.width, wide.launcher.cpus) == ([[b1, b2]], 1, 4)


def test_serial_jobs_share_one_element_that_fits_the_largest():
    jobs = jobs_asking(2, cpus=4, mem_gb=1, runs_per_gpu=2) + jobs_asking(1, cpus=1, mem_gb=8)
    (array,) = plan(jobs, 100, serial=True)
    assert (array.elements, array.width, array.launcher.cpus, array.launcher.mem_gb) == ([jobs], 1, 4, 8)


def test_a_queue_cap_below_the_sets_of_resources_is_refused():
    with pytest.raises(UsageError, match="max_queued"):
        plan(jobs_asking(1, cpus=1, max_queued=1) + jobs_asking(1, cpus=2), 100)


def test_a_dry_run_needs_no_slurm_and_counts_a_shared_gpu_once(monkeypatch):
    monkeypatch.setenv("SLURM_CONF", "/nonexistent")
    settings = {"cpus": 2, "mem_gb": 1.5, "timeout_min": 90, "runs_per_gpu": 4, "setup": ("module load cuda",)}
    text = describe_jobs(jobs_asking(12, **settings, sbatch={"mail_type": "FAIL", "exclusive": True}))
    options = ["array=0-2%3", "cpus-per-task=8", "mem=6144M", "gpus-per-node=1", "mail-type=FAIL", "exclusive"]
    assert {*(f"#SBATCH --{option}" for option in options), "module load cuda"} <= set(text.splitlines())
    assert "4.5 GPU hours" in text


@pytest.mark.parametrize("values", [{"partition": "gpu\nid"}, {"sbatch": {"array": "0-3"}}, {"sbatch": {"a b": 1}}])
def test_settings_that_would_break_the_script_are_refused(values):
    with pytest.raises(UsageError):
        check(LauncherSettings, values)


def test_the_site_config_explains_every_key():
    folder = CHECKOUT / "slurm/configs"
    keys = {line.partition(":")[0] for line in (folder / "launcher/site.yaml").read_text().splitlines()}
    assert set(vars(load_config(["launcher=site"], [folder]).launcher)) <= keys


def test_a_sites_defaults_that_would_beat_the_script_are_hidden_from_sbatch(monkeypatch):
    for name in ("MEM_PER_NODE", "SIGNAL", "NO_REQUEUE", "ACCOUNT"):
        monkeypatch.setenv(f"SBATCH_{name}", "1")
    with submit._submission_variables({"mem": "1G"}):
        assert [name for name in os.environ if name.startswith("SBATCH_")] == ["SBATCH_ACCOUNT"]
    assert os.environ["SBATCH_SIGNAL"] == "1"


def test_a_driver_leaves_behind_what_was_chosen_for_the_gpu_nodes(monkeypatch):
    monkeypatch.setenv("SBATCH_GRES", "gpu:1")
    monkeypatch.setenv("SBATCH_QOS", "gpu")
    given = ["launcher=slurm", "launcher.cpu_partition=a,b", "launcher.constraint=h100", "launcher.qos=gpu"]
    (array,) = plan(jobs_asking(1), 100)
    driver = replace(array, launcher=driver_resources(load_config(given).launcher))
    options = submit._parameters(driver, "", Path(), None)["additional_parameters"]
    assert options["partition"] == "a,b" and not any(map(options.get, ["constraint", "qos", "gres", "gpus-per-node"]))
    with submit._submission_variables(options):
        assert not {"SBATCH_GRES", "SBATCH_QOS"} & set(os.environ)


def test_a_time_in_a_sites_file_stays_a_time(tmp_path):
    write_files(tmp_path, {"launcher/site.yaml": "name: slurm\nsbatch: {time-min: 1:00:00, nice: 10}\n"})
    assert load_config(["launcher=site"], [tmp_path]).launcher.sbatch == {"time-min": "1:00:00", "nice": 10}


@pytest.mark.parametrize(("gres", "whole_gpu"), [("gpu:a100:1", False), ("shard:1", False), ("disk:10", True)])
def test_a_gres_takes_the_place_of_gpus_only_if_it_is_one(gres, whole_gpu):
    assert ("gpus-per-node" in describe_jobs(jobs_asking(1, sbatch={"gres": gres}))) == whole_gpu
