"""The benchmarks here give pytest-benchmark a clock of their own, so nothing depends on the machine's speed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import yaml

from rlrun.bench.process import Process, Side
from rlrun.bench.sides import snapshot_side
from rlrun.bench.timing import run_benchmarks
from rlrun.launch.snapshot.freeze import take_snapshot
from rlrun.release.record.store import Store
from rlrun.report.site.pages import write_site
from tests.support.cluster import wait_until
from tests.support.jobs import is_alive
from tests.support.program import CHECKOUT, rlrun, workflow_step

LIBRARY = """
now = 0.0
def clock():
    global now
    now += 1e-6
    return now
def work(name):
    global now
    now += {costs}[name]
"""
BENCHMARKS = """
import os, signal, pytest, library
@pytest.mark.benchmark(timer=library.clock)
@pytest.mark.parametrize("name", {names})
def test_work(benchmark, name):
    if name == "dies":
        os.kill(os.getpid(), signal.SIGKILL)
    benchmark(library.work, name)
def test_is_no_benchmark():
    raise SystemExit
"""


def write(costs, *broken):
    Path("benchmarks").mkdir(exist_ok=True)
    Path("library.py").write_text(LIBRARY.format(costs=costs))
    Path("benchmarks/test_speed.py").write_text(BENCHMARKS.format(names=[*broken, *costs]))


def commit(tag):
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", tag], ["tag", tag]):
        subprocess.run(["git", *command], check=True)


def verdicts(table):
    return {name.removeprefix("speed/work"): row["verdict"] for name, row in table["benchmarks"].items()}


def test_each_commits_own_code_is_timed_and_every_kind_of_row_is_shown():
    write({"same": 0.01, "slows": 0.01, "gains": 0.01, "little": 0.01, "goes": 0.01, "raises": 0.01})
    commit("v1")
    write({"same": 0.01, "slows": 0.012, "gains": 0.005, "little": 0.0103, "a|<b>": 0.02}, "dies", "raises")
    table = json.loads(rlrun("bench", "--against", "v1", "--json", "--markdown", "out.md", expect=1).stdout)
    assert verdicts(table) == {
        "[same]": "same",
        "[slows]": "slower",
        "[gains]": "faster",
        "[little]": "same",
        "[a|<b>]": "new",
        "[goes]": "removed",
        "[dies]": "crashed",
        "[raises]": "crashed",
    }
    rows = table["benchmarks"]
    assert [rows["speed/work[slows]"][key] for key in ("low", "change", "high")] == pytest.approx([0.2] * 3, abs=1e-3)
    assert rows["speed/work[gains]"]["new"] == pytest.approx({"max": 0.005, "mean": 0.005, "ops": 200}, rel=1e-3)
    assert (rows["speed/work[dies]"]["error"], rows["speed/work[raises]"]["error"]) == (
        "killed by SIGKILL",
        "KeyError: 'raises'",
    )
    text = Path("out.md").read_text()
    assert "8 benchmarks on cpu: 1 improved, 1 worsened, 2 crashed, 1 new, 1 removed" in text
    assert "| 12 ms | 12 ms | 83.3 | 10 ms | 10 ms | 100 | +20.0% (+20% to +20%) |" in text and r"a\|&lt;b&gt;" in text
    assert "0 improved, 0 worsened" in rlrun("bench", "--against", "v1", "-k", "work[sa").stdout


def test_a_file_that_no_longer_imports_has_crashed_and_is_not_removed():
    write({"one": 0.01})
    commit("v1")
    Path("library.py").write_text("import absent")
    table = json.loads(rlrun("bench", "--against", "v1", "--json", expect=1).stdout)
    assert verdicts(table) == {"[one]": "crashed"} and "absent" in table["benchmarks"]["speed/work[one]"]["error"]


def test_a_server_that_a_benchmark_started_is_ended(tmp_path):
    Path("test_server.py").write_text(
        "import pathlib, subprocess\n"
        "pathlib.Path('pid').write_text(str(subprocess.Popen(['sleep', '600'], start_new_session=True).pid))\n"
    )
    process = Process(Side("here", None, tmp_path, (tmp_path / "test_server.py",)))
    process.listing()
    pid = int(Path("pid").read_text())
    assert is_alive(pid)
    process.close()
    wait_until(lambda: not is_alive(pid))


def test_a_benchmark_that_hangs_does_not_hold_up_the_others(tmp_path):
    Path("test_a.py").write_text(
        "import time\ndef test_hangs(benchmark): time.sleep(999)\ndef test_fine(benchmark): benchmark(int)"
    )
    rows = run_benchmarks(Side("here", None, tmp_path, (tmp_path,)), None, timeout=8).benchmarks
    assert rows["a/hangs"].error == "no answer in 8 s" and rows["a/fine"].new.ops > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--against", "v9"], "no tag, branch or commit"),
        (["-k", "absent"], "No benchmark matches"),
        (["seed=1"], "only key here is device"),
        (["device=tpu"], "should be auto, cpu"),
        (["--markdown", "absent/out.md"], "folder that exists"),
    ],
)
def test_a_mistake_is_named(arguments, cause):
    write({"one": 0.01})
    commit("v1")
    assert cause in rlrun("bench", *arguments, expect=2).stderr


def test_rlruns_own_benchmarks_all_run():
    """Once each, and without compiling: `make test-slow` compiles every algorithm."""
    folder, quiet = CHECKOUT / "rlrun/benchmarks", ["-q", "-p", "no:cacheprovider", "--benchmark-disable"]
    options = ["-o", "python_files=bench_*.py", "-o", "python_functions=bench_*", "-k", "not compiled"]
    assert int(pytest_in_new_process(folder, *quiet, *options).split(" passed")[0].split()[-1]) >= 90
    table = json.loads(rlrun("bench", "-k", "gae", "--json").stdout)
    assert list(table["benchmarks"]) == [f"estimators/estimate[gae-{shape}]" for shape in ("1x512", "32x512")]


def pytest_in_new_process(*arguments):
    done = subprocess.run([sys.executable, "-m", "pytest", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_a_release_check_keeps_the_table_in_its_record_and_report(tmp_path):
    case = {"command": ["python", "-c", "print('score {seed}')"], "score": {"pattern": r"score (\S+)"}}
    Path("rlrun-suite.yaml").write_text(yaml.safe_dump({"seeds": 3, "cases": {"it": case}}))
    write({"one": 0.01})
    commit("v1")
    write({"one": 0.02})
    commit("v2")
    said = rlrun("release-check", "--tag", "v2", "--baseline", "v1", "--bench", "logger=none").stdout
    record = Store(tmp_path / "releases").load("v2")
    assert (record.bench.against, record.bench.benchmarks["speed/work[one]"].verdict) == ("v1", "slower")
    page = write_site([record], tmp_path / "site", tmp_path / "runs").read_text()
    assert all("1 worsened" in text and "+100.0%" in text for text in (said, page, Path("releases/v2.md").read_text()))


def test_the_example_workflow_writes_the_table_to_the_jobs_summary(tmp_path):
    write({"one": 0.01})
    commit("v1")
    write({"one": 0.01, "two": 0.01})
    commit("v2")
    steps = yaml.safe_load((CHECKOUT / "examples/bench-workflow.yml").read_text())["jobs"]["bench"]["steps"]
    for step in steps[-2:]:
        workflow_step(step["run"], **step.get("env", {}), RUNNER_TEMP=str(tmp_path))
    assert "0 improved, 0 worsened" in (summary := Path("summary.md").read_text()) and "new" in summary


def test_an_installed_copy_is_not_timed_in_place_of_the_snapshots(tmp_path_factory):
    write({"one": 0.01})
    installed = tmp_path_factory.mktemp("installed")
    Path("python/library").mkdir(parents=True)
    shutil.copy("library.py", installed)
    Path("library.py").rename("python/library/__init__.py")
    commit("v1")
    snapshot = take_snapshot(Path.cwd())
    with mock.patch.dict("os.environ", PYTHONPATH=str(installed)):
        path = snapshot_side("v1", snapshot, ["benchmarks"], "cpu").variables["PYTHONPATH"]
    assert path.split(":")[0] == str(snapshot.code / "python")


def test_an_older_commit_whose_benchmarks_cannot_start_does_not_fail_the_one_that_mends_them():
    write({"one": 0.01})
    Path("benchmarks/conftest.py").write_text("import absent")
    commit("v1")
    Path("benchmarks/conftest.py").unlink()
    done = rlrun("bench", "--against", "v1", "-k", "test_speed.py::test_work", "--json")
    assert verdicts(json.loads(done.stdout)) == {"[one]": "new"} and "absent" in done.stderr
