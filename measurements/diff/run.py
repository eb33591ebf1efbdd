"""Measure how often `rlrun diff` is right, and how long it takes.

Usage: python -m measurements.diff.run SCRATCH_FOLDER refactored|bugs|reordered|shipped [NAME ...]

Each trial is a repository of two commits. The second has many harmless edits, and perhaps one change of `planted.py`.
Other libraries are installed into SCRATCH_FOLDER, and $CLEANRL names a clone of CleanRL. What has been measured is kept
there, and not measured again. docs/checking/diff.md has the results.
"""

import ast
import difflib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from measurements import libraries
from measurements.diff.planted import BUGS, REORDERINGS, Change
from measurements.diff.refactor import refactored
from measurements.libraries import CLEANRL, FAULTY_SB3, MENDED_SB3, SB3, SB3_NEEDS, commit, python_with

CHECKOUT, SCRATCH = Path(__file__).parents[2], Path(sys.argv[1]).absolute()
IGNORED = shutil.ignore_patterns("__pycache__")


class Library(NamedTuple):
    packages: list[str] | None
    copy_to: Callable[[Path], object]
    edited: list[str]  # globs of the files that get harmless edits


def copy_sb3(folder: Path, packages: list[str] = SB3 + SB3_NEEDS) -> None:
    libraries.copy_sb3(SCRATCH, packages, folder)
    shutil.copy(CHECKOUT / "measurements" / "sb3_train.py", folder)


def copy_cleanrl(folder: Path) -> None:
    (folder / "cleanrl_utils").mkdir()
    for file in ("cleanrl/ppo.py", "cleanrl/dqn.py", "cleanrl_utils/buffers.py"):
        text = subprocess.check_output(["git", "-C", os.environ["CLEANRL"], "show", f"HEAD:{file}"])
        (folder / file.removeprefix("cleanrl/")).write_bytes(text)


def copy_rlrun(folder: Path) -> None:
    for name in ("rlrun", "configs"):
        shutil.copytree(CHECKOUT / name, folder / name, ignore=IGNORED)


SB3_FILES = ["buffers", "distributions", "policies", "utils", "on_policy_algorithm", "off_policy_algorithm"]
OWN_FILES = ["algorithms/[ps][pa][oc].py", "nn/*.py", "training/core/*.py", "envs/spaces.py"]
LIBRARIES = {
    "sb3": Library(SB3 + SB3_NEEDS, copy_sb3, ["*/[psd][paq][ocn]/*.py", *(f"*/common/{it}.py" for it in SB3_FILES)]),
    "cleanrl": Library(CLEANRL, copy_cleanrl, ["*.py", "*/buffers.py"]),
    "rlrun": Library(None, copy_rlrun, [f"rlrun/{it}" for it in OWN_FILES]),
}


def sb3(env_id: str, *arguments: str) -> dict:
    command = ["python", "sb3_train.py", *arguments, "--env-id", env_id, "--seed", "{seed}", "--steps", "50000"]
    return {"command": command}


CASES = {
    "sb3 ppo": sb3("Pendulum-v1", "PPO"),
    "sb3 sac": sb3("Pendulum-v1", "SAC", 'policy_kwargs={"net_arch":[64,64]}'),
    "sb3 dqn": sb3("CartPole-v1", "DQN"),
    "cleanrl ppo": {"command": ["python", "ppo.py", "--seed", "{seed}"]},
    "cleanrl dqn": {"command": ["python", "dqn.py", "--seed", "{seed}"]},
    "rlrun ppo": {"train": ["algo=ppo", "env=cartpole"]},
    "rlrun sac": {"train": ["algo=sac", "env=pendulum"]},
}


def diff(name: str, case: dict, packages: list[str] | None, *commits: Callable[[Path], object]) -> dict:
    """The case's part of the JSON of `rlrun diff`, with its wall time."""
    stored, folder = SCRATCH / "results" / f"{name}.json", SCRATCH / "projects" / name.replace(" ", "_")
    if not stored.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (folder / "rlrun-suite.yaml").write_text(json.dumps({"cases": {"case": case}}))
        for write in commits:
            write(folder)
            commit(folder)
        variables = {"RLRUN_PYTHON": str(python_with(SCRATCH, packages)), "RLRUN_HOME": str(SCRATCH / "runs")}
        command, started = [sys.executable, "-P", "-m", "rlrun", "diff", "HEAD~", "HEAD", "--json"], time.time()
        done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
        if not done.stdout:
            sys.exit(f"{name}: {done.stderr}")
        found, ended = json.loads(done.stdout), time.time()
        # The verdict is known when the search for suspects begins.
        searching = [it.stat().st_mtime for it in Path(found["folder"]).glob("*/undone-*.json")]
        seconds = {"verdict_seconds": min(searching, default=ended) - started, "seconds": ended - started}
        stored.parent.mkdir(exist_ok=True)
        stored.write_text(json.dumps(found["cases"]["case"] | seconds))
    return json.loads(stored.read_text())


def trial(name: str, case: str, change: Change | None = None) -> dict:
    """`diff`, with the lines of the change in the new commit as `guilty`."""
    library, originals = LIBRARIES[case.split()[0]], {}
    guilty = SCRATCH / "results" / f"{name}.guilty"

    def first(folder: Path) -> None:
        library.copy_to(folder)
        for file in {file for glob in library.edited for file in folder.glob(glob)}:
            originals[file] = file.read_text()
            file.write_text(ast.unparse(ast.parse(originals[file])) + "\n")  # the layout that the edits will have

    def second(folder: Path) -> None:
        for file, text in originals.items():
            file.write_text(refactored(text))
        if change:
            text = originals[folder / change.file]
            line = text[: text.index(change.old)].count("\n") + 1
            right, wrong = (refactored(it, line) for it in (text, text.replace(change.old, change.new, 1)))
            (folder / change.file).write_text(wrong)
            guilty.parent.mkdir(exist_ok=True)
            guilty.write_text(json.dumps(guilty_place(right, wrong, change)))

    found = diff(name, CASES[case], library.packages, first, second)
    return found | (json.loads(guilty.read_text()) if change else {})


def guilty_place(right: str, wrong: str, change: Change) -> dict:
    """The line that is most like the change's, and its function."""
    lines, known = wrong.splitlines(), difflib.SequenceMatcher(None, right.splitlines(), wrong.splitlines(), False)
    changed = [line for kind, _, _, start, end in known.get_opcodes() if kind != "equal" for line in range(start, end)]
    line = 1 + max(changed, key=lambda it: difflib.SequenceMatcher(None, lines[it], change.new).ratio())
    functions = [it for it in ast.walk(ast.parse(wrong)) if isinstance(it, ast.FunctionDef)]
    around = [it.name for it in functions if it.lineno <= line <= it.end_lineno]
    return {"guilty_line": line, "guilty_function": around[-1] if around else "<module>"}


def is_wanted(name: str) -> bool:
    return len(sys.argv) == 3 or any(part in name for part in sys.argv[3:])


def show(name: str, found: dict, more: str = "") -> None:
    times = f"{found['verdict_seconds']:.0f} s and {found['seconds']:.0f} s"
    print(f"{name}: {found['verdict']}{more} in {times}\n  {found['reason']}", flush=True)


def refactorings() -> None:
    for case in filter(is_wanted, CASES):
        show(case, trial(case, case))


def reordered() -> None:
    for change in REORDERINGS:
        if is_wanted(name := f"{change.case}, {change.name}"):
            show(name, trial(name, change.case, change))


def bugs() -> None:
    ranks, lines, ran = [], [], []
    for bug in BUGS:
        if is_wanted(name := f"{bug.case}, {bug.name}"):
            found = trial(name, bug.case, bug)
            places = [(it["file"], it["function"], it["line"]) for it in found["suspects"]]
            functions, guilty = [it[:2] for it in places], (bug.file, found["guilty_function"])
            ranks.append(functions.index(guilty) + 1 if guilty in functions else 0)
            lines.append(places[:1] == [(*guilty, found["guilty_line"])])
            ran += [int(it.replace(",", "")) for it in re.findall(r"([\d,]+) changed statement", found["reason"])]
            show(name, found, f", function at rank {ranks[-1]}, {'right' if lines[-1] else 'ANOTHER'} first line,")
    print(
        f"Of {len(ranks)}: the function is first in {ranks.count(1)}, among three in", sum(0 < it < 4 for it in ranks)
    )
    print(f"The line is first in {sum(lines)}. From {min(ran)} to {max(ran)} changed statements had run.")


def shipped() -> None:
    case = sb3("Pendulum-v1", "PPO", "use_sde=true", 'policy_kwargs={"squash_output":true}')
    found = diff(
        "shipped", case, MENDED_SB3, *(lambda folder, it=it: copy_sb3(folder, it) for it in (FAULTY_SB3, MENDED_SB3))
    )
    show("Stable-Baselines3 2.2.1 against 2.1.0", found)
    print(*(f"  {it['file']}:{it['line']}, in {it['function']}" for it in found["suspects"]), sep="\n")


{"refactored": refactorings, "bugs": bugs, "reordered": reordered, "shipped": shipped}[sys.argv[2]]()
