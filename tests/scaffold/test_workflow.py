from pathlib import Path

import pytest
import yaml

from rlrun.errors import UsageError
from rlrun.scaffold.project import Python
from rlrun.scaffold.workflow import checked_source, plan_workflow, source_of
from rlrun.scaffold.writing import WORKFLOW, Draft, scaffold
from tests.support.program import workflow_step
from tests.support.projects import commit, git, write

PYTHON = Python("python", {"python": "3.12.1", "torch": "2.4.1+cpu"})


def test_the_project_gets_a_python_that_it_allows_and_its_own_packages(tmp_path):
    bare = plan_workflow(tmp_path, PYTHON, ["torch", "cv2"], None)
    assert (bare.python, bare.install) == ("3.12", ["torch==2.4.1"])
    write({"pyproject.toml": '[project]\nrequires-python = ">=3.8,<3.11"'})
    planned = plan_workflow(tmp_path, PYTHON, ["torch"], "git+https://example.invalid/r@abc")
    scaffold(tmp_path, Draft(script=None), planned)
    text = Path(WORKFLOW).read_text()
    workflow = yaml.safe_load(text)
    steps = workflow["jobs"]["release-check"]["steps"]
    assert [step["with"]["python-version"] for step in steps if "setup-python" in step.get("uses", "")] == [
        "3.10",
        "3.11",
    ]
    assert workflow["env"]["RLRUN_SOURCE"] == "git+https://example.invalid/r@abc"
    assert "vars." not in text and "secrets." not in text and not any("${{" in step.get("run", "") for step in steps)


@pytest.mark.parametrize("source", ["", "rlrun"])
def test_the_workflow_never_installs_rlrun_by_name(source, tmp_path):
    scaffold(tmp_path, Draft(script=None), plan_workflow(tmp_path, PYTHON, [], None))
    steps = yaml.safe_load(Path(WORKFLOW).read_text())["jobs"]["release-check"]["steps"]
    [step] = [step for step in steps if step.get("name") == "Install rlrun"]
    assert "Set RLRUN_SOURCE" in workflow_step(step["run"], expect=1, RLRUN_SOURCE=source, RUNNER_TEMP=str(tmp_path))


@pytest.mark.parametrize(
    "source",
    ["rlrun", "rlrun==0.1", "absent.whl", "https://me:word@example.invalid/r.whl", "https://example.invalid/${{x}}"],
)
def test_a_source_that_is_unsafe_or_out_of_reach_is_refused(source, tmp_path):
    with pytest.raises(UsageError, match="not on PyPI"):
        checked_source(source, tmp_path)


def test_a_wheel_in_the_repository_is_a_source(tmp_path):
    write({"tools/rlrun-0.1-py3-none-any.whl": ""})
    assert (
        checked_source(f"{tmp_path}/tools/rlrun-0.1-py3-none-any.whl", tmp_path) == "./tools/rlrun-0.1-py3-none-any.whl"
    )


def test_the_source_is_where_this_rlrun_came_from_without_its_password(tmp_path):
    cloned = {"url": "https://me:word@example.invalid/a/rlrun", "vcs_info": {"commit_id": "abc"}}
    assert source_of(cloned) == "git+https://example.invalid/a/rlrun@abc"
    assert source_of({}) is source_of({"url": "file:///rlrun.whl", "archive_info": {}}) is None
    pushed, checkout = commit({"a": ""}), {"url": tmp_path.as_uri(), "dir_info": {}}
    assert source_of(checkout) is None
    git("remote", "add", "origin", "git@example.invalid:a/rlrun.git")
    git("update-ref", "refs/remotes/origin/HEAD", pushed)
    commit({"b": ""})
    assert source_of(checkout) == f"git+https://example.invalid/a/rlrun.git@{pushed}"
