"""The README's outputs and pictures, from real runs.

Usage: python -m measurements.readme SCRATCH_FOLDER diff|probe|check|report|clip ...

`diff`, `probe` and `check` print what the README quotes. `report`, after `check`, and `clip` write to docs/images/.
Other libraries are installed into SCRATCH_FOLDER. `probe` needs $CLEANRL, a clone of CleanRL, and `report` Chromium.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import av
from PIL import Image

from measurements.libraries import CLEANRL, FAULTY_SB3, MENDED_SB3, commit, copy_sb3, python_with

HERE, SCRATCH = Path(__file__).parent, Path(sys.argv[1]).absolute()
IMAGES = HERE.parent / "docs" / "images"


def rlrun(folder: Path, *arguments: str, **variables: str) -> None:
    print("$ rlrun", *arguments, flush=True)
    variables = {"COLUMNS": "118", "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"} | variables
    subprocess.run([sys.executable, "-P", "-m", "rlrun", *arguments], cwd=folder, env=os.environ | variables)


def sb3_repository() -> Path:
    """Two published versions as two tags, under the suite that `rlrun init` writes. The faulty one comes last."""
    folder = SCRATCH / "stable-baselines3"
    if not folder.exists():
        copy_sb3(SCRATCH, MENDED_SB3, folder)
        shutil.copy(HERE / "gsde_train.py", folder / "ppo.py")
        commit(folder)
        rlrun(folder, "init", "--script", "ppo.py", "--python", str(python_with(SCRATCH, MENDED_SB3)))
        for version, packages in (("v2.2.1", MENDED_SB3), ("v2.1.0", FAULTY_SB3)):
            copy_sb3(SCRATCH, packages, folder)
            commit(folder, f"Stable-Baselines3 {version}")
            subprocess.run(["git", "tag", version], cwd=folder, check=True)
    return folder


def diff() -> None:
    rlrun(sb3_repository(), "diff", "v2.2.1", "v2.1.0")


def probe() -> None:
    (folder := SCRATCH / "cleanrl").mkdir(parents=True, exist_ok=True)
    script = subprocess.check_output(["git", "-C", os.environ["CLEANRL"], "show", "HEAD:cleanrl/ppo.py"])
    (folder / "ppo.py").write_bytes(script)
    command = ["python", "ppo.py", "--env-id", "{env_id}", "--seed", "{seed}", "--total-timesteps", "{steps}"]
    rlrun(folder, "probe", "--", *command, RLRUN_PYTHON=str(python_with(SCRATCH, CLEANRL)))


def check() -> None:
    rlrun(sb3_repository(), "release-check", "--tag", "v2.1.0", "--baseline", "v2.2.1")


def report() -> None:
    rlrun(folder := sb3_repository(), "report")
    page, shot = folder / "runs/report/release-v2.1.0.html", SCRATCH / "report.png"
    flags = ["headless", "no-sandbox", "hide-scrollbars", "window-size=1280,1212", f"screenshot={shot}"]
    flags += [f"user-data-dir={SCRATCH / 'chromium'}", "host-resolver-rules=MAP * ~NOTFOUND"]
    subprocess.run(["chromium", *(f"--{flag}" for flag in flags), page.as_uri()], check=True, capture_output=True)
    Image.open(shot).convert("RGB").quantize(128).save(IMAGES / "report.png", optimize=True)


def clip() -> None:
    """Two seconds of the run's own video, small and in few colours."""
    video = SCRATCH / "hopper/videos/final.mp4"
    if not video.exists():
        rlrun(SCRATCH, "train", "algo=ppo", "env=hopper", "run_dir=hopper")
    with av.open(video) as file:
        rate = float(file.streams.video[0].average_rate)
        skip = round(rate / 16)
        frames = [frame.to_image().resize((200, 200)) for frame in file.decode(video=0)][-round(2 * rate) :: skip]
    palette = frames[0].quantize(64, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(IMAGES / "hopper.gif", save_all=True, append_images=rest, duration=1000 * skip / rate, loop=0)


SCRATCH.mkdir(parents=True, exist_ok=True)
for part in sys.argv[2:]:
    {"diff": diff, "probe": probe, "check": check, "report": report, "clip": clip}[part]()
