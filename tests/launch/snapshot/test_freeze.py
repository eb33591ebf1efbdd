import os
import site
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rlrun.errors import UsageError
from rlrun.launch.snapshot.freeze import find_snapshot, take_snapshot
from tests.support.jobs import commit_files, git, write_files


@pytest.fixture
def repo(tmp_path, monkeypatch):
    root = tmp_path / "my repo"
    commit_files(root, {"lib/__init__.py": "VALUE = 'committed'", ".gitignore": "ignored*\n*.so\n"})
    monkeypatch.chdir(root)
    return root


def printed_in(snapshot, code):
    variables = os.environ | snapshot.variables()
    return subprocess.check_output([sys.executable, "-P", "-c", code], env=variables, text=True).strip()


def test_uncommitted_changes_are_frozen_and_later_edits_are_not(repo):
    write_files(repo, {"lib/__init__.py": "VALUE = 'edited'", "new file é.py": "", "ignored.py": ""})
    snapshot = take_snapshot(repo)
    write_files(repo, {"lib/__init__.py": "VALUE = 'later'"})
    assert printed_in(snapshot, "import lib; print(lib.VALUE)") == "edited"
    assert set(snapshot.files) == {".gitignore", "lib/__init__.py", "new file é.py"}
    assert (snapshot.version.commit, snapshot.version.dirty) == (git(repo, "rev-parse", "HEAD"), True)


def test_the_id_follows_content_and_not_commits_or_outputs(repo):
    first = take_snapshot(repo)
    commit_files(repo, {"releases/v1.json": "{}"})
    second = take_snapshot(repo)
    assert (second.id, second.version.dirty) == (first.id, False)
    assert second.version.commit != first.version.commit
    assert take_snapshot(repo, ref="HEAD").id == first.id
    (repo / "lib/__init__.py").chmod(0o755)
    assert take_snapshot(repo).id != first.id
    assert find_snapshot(first.id, first.version) == first
    assert find_snapshot("0" * 20, first.version) is None


def test_several_takers_at_once_share_one_whole_snapshot(repo):
    with ThreadPoolExecutor(3) as takers:
        paths = set(takers.map(lambda _: take_snapshot(repo).path, range(3)))
    assert paths == {path for path in (repo / "runs/.snapshots").iterdir() if path.is_dir()}
    assert len(paths) == 1


def test_a_ref_comes_with_its_submodule_and_leaves_the_tree_alone(repo, tmp_path):
    commit_files(tmp_path / "sub", {"data.txt": "old"})
    git(repo, "submodule", "add", tmp_path / "sub", "vendor")
    old = commit_files(repo, {})
    git(repo, "tag", "v1")
    commit_files(repo / "vendor", {"data.txt": "new"})
    commit_files(repo, {"lib/__init__.py": "VALUE = 'newer'"})
    write_files(repo, {"vendor/data.txt": "uncommitted"})
    snapshot = take_snapshot(repo, ref="v1")
    assert (snapshot.version.commit, snapshot.version.description) == (old, "v1")
    assert printed_in(snapshot, "import lib; print(lib.VALUE)") == "committed"
    assert (snapshot.code / "vendor/data.txt").read_text() == "old"
    assert (take_snapshot(repo).code / "vendor/data.txt").read_text() == "uncommitted"


@pytest.mark.parametrize("ref", ["v9", "--all"])
def test_an_unknown_ref_is_refused(repo, ref):
    with pytest.raises(UsageError, match="is no tag, branch or commit"):
        take_snapshot(repo, ref=ref)


def test_exclusions_and_overlays_apply_to_a_ref_and_to_a_stored_snapshot(repo):
    commit_files(repo, {"docs/a.md": "", "docs2/b.md": "", "x/clip.gif": "", "bench/old.py": ""})
    before = take_snapshot(repo)
    (repo / "bench/old.py").rename(repo / "bench/new.py")
    for origin in ({"ref": "HEAD"}, {"base": before}):
        snapshot = take_snapshot(repo, exclude=["docs", "*.gif"], overlay=["bench"], **origin)
        assert set(snapshot.files) == {".gitignore", "lib/__init__.py", "docs2/b.md", "bench/new.py"}
    with pytest.raises(UsageError, match="Cannot lay"):
        take_snapshot(repo, overlay=["../elsewhere"])


def test_a_src_layout_wins_over_its_editable_install(repo, monkeypatch):
    write_files(repo, {"src/pkg/__init__.py": "VALUE = 1", "python/other.py": "VALUE = 1", "src/pkg/_fast.so": ""})
    monkeypatch.setenv("PYTHONPATH", f"{repo / 'src'}:{repo / 'python'}")
    snapshot = take_snapshot(repo)
    write_files(repo, {"src/pkg/__init__.py": "VALUE = 2", "python/other.py": "VALUE = 2"})
    assert printed_in(snapshot, "import pkg, other; print(pkg.VALUE, other.VALUE)") == "1 1"
    assert "src/pkg/_fast.so" in snapshot.files  # built in place, and ignored by git


@pytest.mark.parametrize("style", ["path file", "import hook"])
def test_an_editable_install_outside_the_repository_is_frozen(repo, tmp_path, monkeypatch, style):
    outside, packages = tmp_path / "outside", tmp_path / "site"
    write_files(outside, {"theirs/__init__.py": "VALUE = 1", "theirs/assets/arm.stl": "", "data/big.bin": ""})
    hook = {"t.dist-info/direct_url.json": '{"dir_info": {"editable": true}}', "t.dist-info/top_level.txt": "theirs"}
    write_files(packages, {"theirs.pth": str(outside)} if style == "path file" else hook)
    monkeypatch.setattr(site, "getsitepackages", lambda: [str(packages)])
    monkeypatch.syspath_prepend(outside)
    snapshot = take_snapshot(repo)
    write_files(outside, {"theirs/__init__.py": "VALUE = 2"})
    assert printed_in(snapshot, "import theirs; print(theirs.VALUE)") == "1"
    assert {file.name for file in (snapshot.path / "editable").rglob("*.[bs]*")} == {"arm.stl"}


def test_rlrun_is_frozen_with_its_configs_unless_the_repository_holds_its_own(repo):
    snapshot = take_snapshot(repo)
    folder = printed_in(snapshot, "from rlrun.config.compose import CONFIG_DIR; print(CONFIG_DIR)")
    assert Path(folder).is_relative_to(snapshot.runner) and Path(folder, "config.yaml").is_file()
    write_files(repo, {"rlrun/__init__.py": "__version__ = 'theirs'"})
    assert printed_in(take_snapshot(repo), "import rlrun; print(rlrun.__version__)") == "theirs"


def test_config_folders_are_frozen_wherever_they_are(repo, tmp_path):
    commit_files(repo, {"conf/algo/a.yaml": "committed"})
    write_files(tmp_path, {"far/algo/b.yaml": "first", "my repo/conf/algo/a.yaml": "edited"})
    folders = [Path("conf"), tmp_path / "far"]
    today, past = take_snapshot(repo, config_dirs=folders), take_snapshot(repo, ref="HEAD", config_dirs=folders)
    write_files(tmp_path, {"far/algo/b.yaml": "later"})
    for snapshot, expected in ((today, ["edited", "first"]), (past, ["committed", "first"])):
        assert [file.read_text() for folder in snapshot.config_dirs for file in folder.glob("algo/*")] == expected


def test_outside_a_repository_only_code_is_taken(tmp_path):
    code = {"my_env.py": "", "pkg/__init__.py": "", "pkg/map.txt": "", "scripts/run.sh": ""}
    write_files(tmp_path, code | {"taxes.pdf": "", "photos/a/b.py": "", "venv/pyvenv.cfg": "", "venv/x.py": ""})
    snapshot = take_snapshot(tmp_path)
    assert (set(snapshot.files), snapshot.version.commit) == (set(code), None)
    assert take_snapshot(tmp_path).id == snapshot.id


def test_links_never_lead_back_to_code_that_can_be_edited(repo, tmp_path):
    write_files(tmp_path, {"shared.py": "first", "dataset/rows.bin": ""})
    (repo / "inside.py").symlink_to(repo / "lib/__init__.py")
    (repo / "outside.py").symlink_to(tmp_path / "shared.py")
    (repo / "data").symlink_to("../dataset")
    code = take_snapshot(repo).code
    write_files(tmp_path, {"shared.py": "later", "my repo/lib/__init__.py": "later"})
    assert [(code / name).read_text() for name in ("inside.py", "outside.py")] == ["VALUE = 'committed'", "first"]
    assert (code / "data").readlink() == tmp_path / "dataset"


def test_credentials_stay_out_even_where_git_does_not_ignore_them(repo, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", key := "c0ffee" * 7)
    private_key = "-----BEGIN OPENSSH " + "PRIVATE KEY-----\nb3Blbn"
    commit_files(repo, {".env": "A=1", ".env.example": "A="})
    write_files(repo, {"lib/.netrc": "", "deploy": private_key, "notes.txt": f"mine is {key}"})
    assert set(take_snapshot(repo).files) == {".gitignore", "lib/__init__.py", ".env.example"}
    assert set(take_snapshot(repo, ref="HEAD").files) == {".gitignore", "lib/__init__.py", ".env.example"}


def test_a_large_snapshot_is_refused_naming_its_largest_files(repo):
    write_files(repo, {"weights.bin": "x" * 6_000_000, "clip.mp4": "x" * 4_000_000})
    with pytest.raises(UsageError, match=r"(?s)limit of 8 MB.*6\.0 MB  weights\.bin.*4\.0 MB  clip\.mp4"):
        take_snapshot(repo, limit_mb=8)
    assert not (repo / "runs").exists()
