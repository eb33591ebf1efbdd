import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rlrun.errors import UsageError
from rlrun.runs.files import replacing, require_writable, write_output, write_text
from rlrun.runs.folder import RunFolder, fresh_path, path_safe
from tests.support.program import rlrun


def by_replacing(path, text):
    with replacing(path) as partial:
        partial.write_text(text)


writers = pytest.mark.parametrize("write", [write_output, by_replacing])


@writers
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_output_is_written_through_a_link(write, link):
    target, name = Path("target"), Path("name")
    target.write_text("what was there before")
    link(name, target)
    require_writable(name, "--out")
    write(name, "new")
    assert target.read_text() == "new" and name.samefile(target)


@writers
def test_an_output_keeps_its_mode(write):
    (path := Path("private")).touch(0o600)
    write(path, "new")
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (0o600, "new")


@writers
def test_an_output_reaches_the_reader_of_a_pipe(write):
    os.mkfifo(pipe := Path("pipe"))
    require_writable(pipe, "--out")
    with ThreadPoolExecutor() as threads:
        received = threads.submit(pipe.read_text)
        write(pipe, "new")
    assert received.result() == "new" and pipe.is_fifo()


@pytest.mark.parametrize("name", ["target", "link"])
def test_a_failed_write_leaves_the_old_content(name):
    Path("target").write_text("old")
    Path("link").symlink_to("target")
    with pytest.raises(ZeroDivisionError), replacing(Path(name)) as partial:
        partial.write_text("half")
        raise ZeroDivisionError
    assert Path("target").read_text() == "old" and sorted(path.name for path in Path().iterdir()) == ["link", "target"]


def test_a_link_in_the_place_of_rlruns_own_file_is_not_followed():
    Path("precious").write_text("old")
    Path("v1.md").symlink_to("precious")
    write_text(Path("v1.md"), "new")
    assert (Path("precious").read_text(), Path("v1.md").read_text()) == ("old", "new")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("folder", "it is a folder"),
        ("missing/out.xml", "there is no folder"),
        ("dangling", "there is no folder"),
        ("file/out.xml", "not a directory"),
        ("loop", "symbolic links"),
        ("é" * 130, "too long"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused_beforehand(name, cause):
    Path("folder").mkdir()
    Path("file").touch()
    Path("dangling").symlink_to("missing/target")
    Path("loop").symlink_to("loop")
    with pytest.raises(UsageError, match=f"--junit {name}: .*{cause}"):
        require_writable(Path(name), "--junit")


def test_missing_folders_pass_where_they_will_be_made():
    require_writable(Path("new/deeper/out.csv"), "--csv", make_folders=True)
    assert not Path("new").exists()


def test_a_name_of_four_byte_letters_still_names_a_run():
    name = "\U00020000" * 200
    with (run := RunFolder(fresh_path(name))).locked():
        assert run.in_use()
    assert name.startswith(path_safe(name)) and path_safe("é" * 200) == "é" * 60


def test_an_argument_too_long_for_a_files_name_gets_a_message():
    assert "too long for the file system" in rlrun("status", "é" * 130, expect=2).stderr
