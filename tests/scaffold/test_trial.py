import os
import re
import tempfile
import venv
from pathlib import Path

import pytest

from rlrun.errors import UsageError
from rlrun.release.suite.load import load_suite
from rlrun.release.trials.venv import chosen_python
from rlrun.report.init import show_init
from rlrun.scaffold.budget import next_budget
from rlrun.scaffold.initializing import InitOptions, initialize
from rlrun.scaffold.options import Option
from rlrun.scaffold.writing import STARTER, SUITE, WORKFLOW
from tests.support.projects import commit, git, write

LEARNER = """
import argparse, os, random
parser = argparse.ArgumentParser()
{options}
args = parser.parse_args()
assert os.environ["WANDB_MODE"] == "disabled"
rng = random.Random({seed})
{before}
for step in range(256, min(args.steps, {stop}) + 1, 256):
    print(f"step={{step}} return={{20 + {gain} * step + rng.random()}}")
"""
OPTIONS = 'parser.add_argument("--seed", type=int)\nparser.add_argument("--steps", type=int, default=4096)'
LONG = OPTIONS.replace("4096", "10**6")


def learner(options=OPTIONS, seed="args.seed", before="", stop=10**9, gain=0.1):
    return {"train.py": LEARNER.format(options=options, seed=seed, before=before, stop=stop, gain=gain)}


@pytest.fixture
def init(capsys, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("trials")))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)

    def run(**options):
        show_init(result := initialize(Path.cwd(), InitOptions(**options)))
        [case] = load_suite(Path(SUITE)).cases.values()
        return result, case, "".join(capsys.readouterr())

    return run


def test_the_budget_grows_until_learning_shows_and_only_the_two_files_are_left(init):
    script = learner(LONG, gain=0.01, before="open('scratch', 'w')")["train.py"]
    commit({"train.py": script.replace("return=", "return={step} eval_return="), "docs/film.gif": "x" * 2_000_000})
    result, case, said = init()
    training = case.more_scores["training"].scoring
    assert ("eval_return" in case.score.pattern, "eval_return" in training.pattern, training.last) == (True, False, 10)
    assert case.command[1:] == ("train.py", "--seed", "{seed}", "--steps", "16384")
    assert (case.score.last, case.score.expected_step, load_suite(Path(SUITE)).exclude) == (10, None, ("docs",))
    assert result.findings.seed == "works" and "a check of 10 runs takes" in said and "warning" not in said
    assert git("status", "--porcelain", "--ignored", "-uall").splitlines() == [f"?? {WORKFLOW}", f"?? {SUITE}"]
    assert not any(Path(tempfile.tempdir).iterdir()) and "RLRUN_HOME" not in os.environ


def test_a_budget_stays_within_the_time_allowed_and_the_scripts_own():
    steps, timed = Option("steps", "--steps", default=50_000), [(4096, 20.0), (16384, 32.0)]
    assert [next_budget(steps, timed, seconds) for seconds in (120, 50, 40)] == [50_000, 32768, None]
    assert next_budget(steps, [*timed, (50_000, 65.0)], 1000) is None


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"seed": "42"}, "ignores its seed: two seeds gave the very same run"),
        ({"seed": "42", "options": OPTIONS.partition("\n")[2]}, "takes no seed and fixes its own"),
        ({"seed": ""}, "gave two different runs for one seed"),
        ({"gain": 0}, "no clear learning"),
    ],
)
def test_what_would_spoil_a_check_is_said_aloud(changes, warning, init):
    commit(learner(**changes))
    assert warning in init()[2].partition("warning: ")[2]
    assert ("EDIT" in Path(SUITE).read_text()) == (changes.get("seed") == "42")


@pytest.mark.parametrize(
    ("before", "cause", "fix"),
    [
        ("import absent_package", "needs the module absent_package", "--python PYTHON"),
        ("raise ValueError('no such maze')", "crashed: exit code 1: ValueError: no such maze", "-- ARGUMENTS"),
        ("print('loss: 3'); exit()", "It reported: loss.", "numpy==0.1 (it has"),
        ("print('return: 1\\nreturn: nan'); exit()", "is NaN", "rlrun release-check"),
        ("import time; time.sleep(60)", "did not end within", "--trial-minutes 0.1"),
    ],
)
def test_a_failed_trial_names_its_cause_and_the_next_command(before, cause, fix, init):
    commit(learner(before=before) | {"requirements.txt": "numpy==0.1  # old"})
    result, _, said = init(minutes=0.01 if "sleep" in before else 3)
    assert result.failed and cause in said and fix in said and "rlrun init --force --script train.py" in said
    assert result.findings.failure.log.exists() and "EDIT" in Path(SUITE).read_text() and "Next:" not in said


def test_options_that_only_help_shows_are_used_and_a_script_may_stop_early_or_make_its_folder(init):
    options = "for name in ('seed', 'steps'): parser.add_argument('--' + name, type=int)\nparser.add_argument('--out')"
    commit(learner(options, before="os.mkdir(args.out)", stop="rng.randrange(9000, 9999)", gain=0.01))
    _, case, _ = init()
    assert case.command[2:] == ("--out", "{out}/run", "--seed", "{seed}", "--steps", "65536")
    assert case.score.expected_step == 0


@pytest.mark.parametrize(
    ("line", "options", "told"),
    [
        ("", {"trial": False}, "Fill in the lines marked EDIT"),
        ("parser.add_argument('--env', required=True)", {}, "-- --env VALUE"),
        ("wandb.init(mode='online')", {}, "puts wandb online"),
    ],
)
def test_a_script_is_not_run_when_it_may_not_or_cannot_be(line, options, told, init, tmp_path):
    commit({"train.py": f"open({str(tmp_path / 'ran')!r}, 'w')\n{line}"})
    said = init(**options)[2]
    assert told in said and "No seed option was found" in said and not Path("ran").exists()


def test_the_projects_own_python_runs_the_script_and_a_variable_replaces_it(init, monkeypatch, tmp_path):
    commit(learner(before="import only_here"))
    name = "./.venv/bin/python"
    venv.create(".venv", symlinks=True)
    write({next(Path(".venv").glob("lib/*/site-packages")) / "only_here.py": ""})
    assert not init()[0].failed and load_suite(Path(SUITE)).python == name
    Path(".venv").rename("elsewhere")
    with pytest.raises(UsageError, match="Set RLRUN_PYTHON"):
        chosen_python(name, tmp_path)
    monkeypatch.setenv("RLRUN_PYTHON", "elsewhere/bin/python")
    assert chosen_python(name, tmp_path) == str(tmp_path / "elsewhere/bin/python")


def test_only_the_script_that_init_writes_is_laid_over_every_release(init):
    commit({"stable_baselines3/__init__.py": ""})
    git("tag", "v1")
    head = commit({"stable_baselines3/ppo.py": ""})
    _, case, said = init(trial=False)
    assert case.command[1] == STARTER and load_suite(Path(SUITE)).overlay == (STARTER,)
    assert f"--baseline {head[:10]}" in said and "--baseline v1" in said

    Path("all.yaml").write_text(re.sub(r"(?m)^  # (?=\w+:$|  )", "  ", Path(SUITE).read_text()))
    assert list(load_suite(Path("all.yaml")).cases) == ["train", "a2c", "dqn", "sac", "td3"]

    write(learner())  # in no commit, so a record has to stand for today's code
    _, _, said = init(trial=False, force=True, script=Path("train.py"))
    assert load_suite(Path(SUITE)).overlay == () and "--baseline before" in said and "v1" not in said
