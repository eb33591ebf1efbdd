import json
import os
import pty
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from rlrun.report.formatting import format_return
from tests.support.program import CHECKOUT, RLRUN, TINY_RUN, rlrun


def test_training_ends_with_the_score_the_folder_and_the_video_and_eval_repeats_it():
    done = rlrun("train", "algo=ppo", *TINY_RUN, "video.enabled=auto", "video.max_frames=5", "run_dir=my run é")
    folder = Path("my run é").absolute()
    score = json.loads((folder / "result.json").read_text())["score"]
    lines = done.stdout.splitlines()
    assert lines[0].startswith(f"score  {format_return(score)} ")
    assert lines[1:] == [f"run    {folder}", f"video  {folder}/videos/final.mp4"]
    for plain in (done.stderr, (folder / "run.log").read_text()):
        assert "frame 512 of 512" in plain and "\x1b" not in plain and "\r" not in plain

    answer = json.loads(rlrun("eval", folder, "--json", "--video").stdout)
    assert answer["score"] == score
    assert Path(answer["video"]).stat().st_size > 0


def test_a_terminal_gets_a_bar():
    ours, theirs = pty.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*RLRUN, "train", *TINY_RUN], stderr=theirs, stdout=subprocess.DEVNULL, env=variables):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert all(part in shown.decode() for part in ("━", "return", "frames/s", "left"))
    assert b"frame 512 of" not in shown


@pytest.mark.parametrize("arguments", ["train algo=pp", "train --fast", "eval nowhere", "list nothing", "trian"])
def test_a_mistake_exits_2_without_a_traceback(arguments):
    done = rlrun(*arguments.split(), expect=2)
    assert done.stderr and "Traceback" not in done.stderr and not done.stdout


def test_debug_shows_the_traceback():
    assert "Traceback" in rlrun("train", "algo=pp", "--debug", expect=2).stderr


def test_help_imports_nothing_slow():
    imported = rlrun("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    names = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "typer" in names
    assert not names & {"torch", "numpy", "hydra", "wandb", "scipy", "submitit", "pydantic"}


def test_the_wheel_holds_the_configs_and_trains_in_any_folder(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "dist", CHECKOUT], check=True)
    with zipfile.ZipFile(next(Path("dist").iterdir())) as wheel:
        wheel.extractall("site")
    (tmp_path / "site/rlrun/configs/env/only_in_the_wheel.yaml").write_text("name: mine\nid: Acrobot-v1\n")
    variables = {"PYTHONPATH": str(tmp_path / "site")}
    assert "quick" in json.loads(rlrun("list", "suites", "--json", env=variables).stdout)
    rlrun("train", "algo=dqn", "env=only_in_the_wheel", *TINY_RUN, env=variables)
    (manifest,) = Path("runs").glob("*/run.json")
    assert json.loads(manifest.read_text())["release"] == "dev"
