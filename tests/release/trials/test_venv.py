"""The virtual environment that a suite's `setup` builds for each release."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from rlrun.config.launcher import LauncherSettings
from rlrun.launch.monitor.gc import _unused_environments
from rlrun.launch.snapshot import freeze
from rlrun.release.suite.cases import Setup
from rlrun.release.trials.venv import Venv, ensure_built, setup_job
from tests.support.library import SCRIPT, SUITE

INSTALL = """
import os, shutil, sys, sysconfig
site = sysconfig.get_path("purelib")
assert site.startswith(sys.argv[1]) and os.path.samefile(".", sys.argv[2])
shutil.copytree(os.environ.get("TOY_FROM", "toylib"), f"{site}/toylib")
open(f"{site}/toylib/compiled.py", "w").close()
os.mkdir(f"{site}/toy_dependency-{open('pin').read()}.dist-info")
open(os.environ["TOY_CALLS"], "a").write("setup\\n")
"""
SETUP = 'setup: {command: ["{python}", install.py, "{env}", "{snapshot}"], inherit: true}'


@pytest.fixture
def library(project):
    project.write("rlrun-suite.yaml", SETUP + SUITE.replace("train.py", "scripts/train.py"))
    project.write("scripts/train.py", f"import yaml, toylib.compiled{SCRIPT}")
    project.write("install.py", INSTALL)
    project.write("pin", "1.0")
    return project


def test_setup_builds_one_venv_for_each_snapshot_and_its_versions_are_recorded(library):
    library.check("v1")
    library.write("pin", "2.0")
    library.set_mean(70)
    changes = library.check("v2", expect=1)["cases"]["toy"]["baseline"]["changes"]
    assert [(it["name"], it["old"], it["new"]) for it in changes] == [("toy-dependency", "1.0", "2.0")]
    library.run("v3", "--baseline", "v2")
    assert library.calls().count("setup") == 2


def test_a_setup_that_fails_or_installs_another_copy_is_refused(library, tmp_path):
    failed = library.run("v1", env={"TOY_FROM": "missing"}, expect=2).stderr
    assert "setup of v1 did not finish" in failed and "FileNotFoundError" in failed
    library.write("../published/__init__.py", "MEAN = 500\n")
    refused = library.run("v1", env={"TOY_FROM": str(tmp_path / "published")}, expect=2).stderr
    assert "toylib that `setup` installed is not this release's" in refused


def test_a_venv_is_made_from_the_chosen_python_and_sees_only_its_own_packages(project, tmp_path):
    project.write("rlrun-suite.yaml", f"python: ../python9\nsetup: [pip, --version]{SUITE}")
    project.write("../python9", f'#!/bin/sh\necho "$@" >> {tmp_path}/used\nexec {sys.executable} "$@"\n')
    (tmp_path / "python9").chmod(0o755)
    project.write("train.py", f"import importlib.util\nassert not importlib.util.find_spec('yaml'){SCRIPT}")
    assert project.check("v1")["cases"]["toy"]["scores"] == pytest.approx([100] * 3, abs=10)
    assert "-m venv" in (tmp_path / "used").read_text()


@pytest.fixture
def old_job(monkeypatch):
    """The setup of a snapshot whose own rlrun has no module that could build it."""
    Path("train.py").touch()
    with monkeypatch.context() as patch:
        patch.setattr(freeze, "_runner_files", dict)
        snapshot = freeze.take_snapshot(Path.cwd())
    (snapshot.runner / "rlrun").mkdir(parents=True)
    (snapshot.runner / "rlrun/__init__.py").touch()
    return setup_job(
        Setup(commands=(("touch", "built"),), inherit=True), sys.executable, snapshot, LauncherSettings(), "v1"
    )


def test_a_snapshot_that_an_older_rlrun_froze_is_built_and_built_again_once_a_file_is_gone(old_job):
    venv = Venv(old_job.folder)
    ensure_built(venv, lambda: old_job, "v1")
    assert venv.is_whole()
    (venv.source / "built").unlink()
    ensure_built(venv, lambda: old_job, "v1")
    assert (venv.source / "built").exists()


def test_gc_keeps_a_venv_for_its_snapshot_and_not_for_the_rlrun_that_built_it(old_job):
    old_job.folder.mkdir(parents=True)
    old_job.save()
    assert not _unused_environments("", {old_job.snapshot.id})
    assert _unused_environments("", {freeze.freeze_runner().id})


@pytest.mark.parametrize(
    ("listed", "deleted"),
    [(True, "env/lib/python3/site-packages/toylib"), *((False, it) for it in ("env/bin", "env/lib", "source"))],
)
def test_a_half_deleted_venv_is_not_whole(tmp_path, listed, deleted):
    venv, packages = Venv(tmp_path), "env/lib/python3/site-packages"
    files = ["env/bin/python", "env/pyvenv.cfg", f"{packages}/zy-source.pth", f"{packages}/toylib/a.py", "source/a.py"]
    for file in map(Path, [*files, "source/__pycache__/a.pyc"]):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    if listed:
        venv.listing.write_text(json.dumps(sorted(venv.files())))
    shutil.rmtree("source/__pycache__")
    assert venv.is_whole()
    shutil.rmtree(deleted)
    assert not venv.is_whole()
