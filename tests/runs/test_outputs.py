import os
import shlex
import subprocess
from pathlib import Path

import pytest

from rlrun.launch.launcher import run_jobs
from rlrun.launch.snapshot.freeze import take_snapshot
from rlrun.runs import files
from rlrun.runs.folder import RunFolder
from rlrun.runs.outputs import noting_outputs
from tests.support.jobs import commit_files, git, script_jobs, write_files
from tests.support.program import RLRUN


@pytest.fixture
def repo(tmp_path):
    commit_files(tmp_path, {"train.py": "", "committed.xml": "old"})
    return tmp_path


def frozen(root):
    snapshot = take_snapshot(root)
    return snapshot.id, snapshot.version.dirty


def command_writes(*names):
    """As a command that has since exited."""
    with noting_outputs():
        for name in names:
            files.write_output(Path(name), "an output")
    files.written.clear()


def test_a_commands_outputs_change_neither_the_snapshot_nor_dirty(repo, monkeypatch):
    before = frozen(repo)
    Path("link.md").symlink_to("target.md")
    command_writes("junit.xml", "site/index.html", "committed.xml", "link.md")
    write_files(repo, dict.fromkeys(["slurm-12.out", "ci/slurm-3_4.out", "releases/.lock", "__pycache__/a.pyc"], "x"))
    monkeypatch.setenv("RLRUN_HOME", "another home")
    assert frozen(repo) == before == (before[0], False)


def test_an_output_is_known_from_when_it_is_named(repo):
    before = frozen(repo)
    write_files(repo, {"junit.xml": "copied from elsewhere"})
    files.require_writable(Path("junit.xml"), "--junit")
    assert frozen(repo) == before


def test_outputs_stay_out_of_the_snapshot_of_a_plain_folder(tmp_path):
    write_files(tmp_path, {"train.py": "", "robot.xml": ""})
    take_snapshot(tmp_path)
    command_writes("junit.xml")
    assert set(take_snapshot(tmp_path).files) == {"train.py", "robot.xml"}


@pytest.mark.parametrize("name", ["scores.csv", "committed.xml"])
def test_an_output_that_the_user_then_edits_is_theirs(repo, name):
    command_writes(name)
    Path(name).write_text("edited")
    os.utime(name, (later := Path(name).stat().st_mtime + 1, later))
    snapshot = take_snapshot(repo)
    assert snapshot.version.dirty and (snapshot.code / name).read_text() == "edited"


def test_a_config_that_a_command_wrote_is_code(repo):
    command_writes("mine.yaml")
    snapshot = take_snapshot(repo)
    assert snapshot.version.dirty and "mine.yaml" in snapshot.files


@pytest.mark.parametrize("capture", ["> out.json", "2>> errors.txt", "2>&1 | cat | tee check.log"])
def test_what_a_shell_captures_is_an_output(repo, capture):
    before = frozen(repo)
    subprocess.run(f"{shlex.join(RLRUN)} status --json {capture}", shell=True, check=True, capture_output=True)
    assert git(repo, "status", "--porcelain") and frozen(repo) == before


def test_runs_outside_the_home_are_outputs_and_files_beside_them_are_not(repo, monkeypatch):
    monkeypatch.setenv("RLRUN_HOME", "home")
    before = frozen(repo)
    (job,) = script_jobs({"job": ""}, private=True)
    run_jobs([job])
    (repo / "runs").rename(repo / "sweep")
    assert frozen(repo) == before
    write_files(repo, {"sweep/job/maze.txt": "", "data/run.json": ""})
    assert {"sweep/job/maze.txt", "data/run.json"} < set(take_snapshot(repo).files)


def by_a_run():
    with RunFolder(Path("runs/mine")).locked():
        pass


@pytest.mark.parametrize(
    "create", [lambda: take_snapshot(Path.cwd()), by_a_run, lambda: command_writes("runs/report/index.html")]
)
def test_git_ignores_a_new_home_however_it_is_created(repo, create):
    create()
    assert Path("runs").is_dir() and git(repo, "status", "--porcelain") == ""


@pytest.mark.parametrize("home", ["runs", "experiments", "."])
def test_a_home_that_the_user_already_has_keeps_its_code(repo, monkeypatch, home):
    monkeypatch.setenv("RLRUN_HOME", home)
    script = os.path.normpath(f"{home}/ppo.py")
    commit_files(repo, {script: ""})
    before = frozen(repo)
    assert git(repo, "status", "--porcelain") == "" and frozen(repo) == before
    assert script in take_snapshot(repo).files and take_snapshot(repo, ref="HEAD").id == before[0]
    write_files(repo, {script: "edited", f"{home}/new.py": ""})
    assert "new.py" in git(repo, "status", "--porcelain") and frozen(repo)[1]


def test_the_users_own_gitignore_is_left_alone(repo):
    write_files(repo, {"runs/.gitignore": "*.mp4\n"})
    assert frozen(repo) == frozen(repo) and Path("runs/.gitignore").read_text() == "*.mp4\n"
