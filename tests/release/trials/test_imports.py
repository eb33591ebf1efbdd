"""A command imports the release under test, or is refused."""

import json
import os
import sys

import pytest

from tests.support.library import SCRIPT, SUITE, Library, about, scores


@pytest.mark.parametrize("package", ["toylib", "src/toylib"])
def test_the_snapshot_wins_over_the_working_tree_on_the_path(tmp_path, package):
    library = Library(tmp_path, package=package)
    library.write("scripts/train.py", SCRIPT)
    library.write("rlrun-suite.yaml", SUITE.replace("train.py", json.dumps(f"{library.root}/scripts/train.py")))
    library.commit("v1")
    library.set_mean(0)
    library.write("scripts/train.py", "raise SystemExit(1)")
    assert scores(library.check("v1", env={"PYTHONPATH": str((library.root / package).parent)})) == about(100)


def test_a_package_that_would_come_from_elsewhere_is_refused_until_the_suite_says_where_it_is(tmp_path):
    library = Library(tmp_path, package="python/toylib")
    library.write("../site-packages/toylib/__init__.py", "MEAN = 0")
    installed = {"PYTHONPATH": str(tmp_path / "site-packages")}
    refusal = library.run("v1", env=installed, expect=2).stderr
    assert f"toylib would be imported from {tmp_path}/site-packages/toylib" in refusal and not library.calls()
    library.write("rlrun-suite.yaml", SUITE + '    variables: {PYTHONPATH: "{snapshot}/python"}\n')
    assert scores(library.check("v1", env=installed)) == about(100)


@pytest.mark.parametrize(
    ("suite", "cause"),
    [
        (f"imports: [yaml]{SUITE}", "yaml would be imported from"),
        (f"imports: [toylib]{SUITE}".replace("python,", "python, -I,"), "toylib is listed under `imports`"),
    ],
)
def test_listed_imports_must_come_from_the_release(tmp_path, suite, cause):
    assert cause in Library(tmp_path, suite).run("v1", expect=2).stderr


def test_a_program_that_belongs_to_another_venv_is_refused(tmp_path):
    library = Library(tmp_path, SUITE.replace("python, train.py", "toy"))
    library.write("../bin/toy", f"#!{sys.executable}{SCRIPT}")
    library.write("../bin/toylib/__init__.py", "MEAN = 0")
    (tmp_path / "bin" / "toy").chmod(0o755)
    refusal = library.run("v1", env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}, expect=2).stderr
    assert f"toylib would be imported from {tmp_path}/bin/toylib" in refusal
