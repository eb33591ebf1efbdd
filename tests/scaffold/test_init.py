import json
import os
import pty
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from rlrun.cli.commands.init import command as init
from rlrun.errors import UsageError
from rlrun.release.suite.load import load_suite
from rlrun.scaffold.initializing import InitOptions, initialize
from rlrun.scaffold.options import number_or_text
from rlrun.scaffold.writing import SUITE, WORKFLOW
from tests.support.program import RLRUN, rlrun, workflow_step
from tests.support.projects import commit, git, write

SCRIPT = """
import argparse, random
parser = argparse.ArgumentParser()
parser.add_argument("-s", "--seed", type=int)
parser.add_argument("--log-dir")
source = random.Random(parser.parse_args().seed)
for mean in (20, {mean}):
    print(f"|    ep_rew_mean     | {{source.gauss(mean, 2):.3f}}     |")
"""


def change(mean, note=""):
    return commit({"my scripts/train é.py": SCRIPT.format(mean=mean) + f"# {note}"})


def test_the_printed_commands_lead_from_init_to_a_caught_regression_and_its_commit():
    change(200)
    said = rlrun("init")
    assert "EDIT" not in said.stdout + Path(SUITE).read_text() and "warning" not in said.stderr
    check, bisect = (shlex.split(line) for line in re.findall(r"^ +rlrun (.*)", said.stdout, re.MULTILINE))
    _, bad, _ = change(200, "harmless"), change(60), change(60, "harmless")
    assert "regressed" in rlrun(*check, "logger=none", expect=1).stdout
    assert json.loads(rlrun(*bisect, "logger=none", "--json").stdout)["commit"] == bad


def test_the_workflow_judges_a_pull_request_against_its_merge_commits_first_parent():
    change(200)
    init(no_trial=True)
    Path(SUITE).write_text(
        re.sub(r"score: \{file: m.*", r"score: {pattern: '([\\d.]+) +\\|'}", Path(SUITE).read_text())
    )
    git("switch", "-qc", "fork")
    change(60)
    git("switch", "-q", "main")
    base = commit({"notes": "The base has moved on."})
    git("switch", "-q", "--detach")
    git("merge", "-q", "--no-edit", "fork")
    steps = yaml.safe_load(Path(WORKFLOW).read_text())["jobs"]["release-check"]["steps"]
    [check] = [step for step in steps if step.get("name") == "Check"]
    workflow_step(check["run"], expect=1, BASE=re.search("&& '(.+?)'", check["env"]["BASE"])[1])
    assert "regressed" in (summary := Path("summary.md").read_text()) and base[:12] in summary


@pytest.mark.parametrize(
    ("options", "given", "arguments", "gamma"),
    [
        ("--env-id=x --seed=0 --steps=9000 --gamma=0.99", "", "--env-id {env_id} --seed {seed} --steps {steps}", 0.99),
        ("--eval-env=A-v0 --task=B-v1 --episodes=50 --out=o", "", "--task {env_id} --out {out}", None),
        (
            "--env=x --steps=9000 --gamma=0.9 --lr=1",
            "--env A-v0 --steps=5 --gamma 0.5",
            "--env {env_id} --steps {steps} --gamma 0.5",
            0.5,
        ),
        ("env=x algo=y", "A-v0 ppo", "{env_id} ppo", None),
        ("--num-envs=4 --env-file=x --task=train", "", None, None),
    ],
)
def test_a_probe_case_is_proposed_if_the_script_takes_an_environment_id(options, given, arguments, gamma, capsys):
    defaults = dict(option.split("=") for option in options.split())
    lines = (f"p.add_argument({name!r}, default={number_or_text(value)!r})" for name, value in defaults.items())
    write({"run.py": "\n".join(lines)})
    init(given.split(), script=Path("run.py"), no_trial=True)
    said = capsys.readouterr().out
    assert list(load_suite(Path(SUITE)).cases) == ["run"]  # a first check neither waits for probes nor fails by them
    Path(SUITE).write_text(re.sub(r"(?m)^  # (?=\w+:$|  )", "  ", Path(SUITE).read_text()))
    case = load_suite(Path(SUITE)).cases.get("run_probes")
    if arguments is None:
        assert case is None and "probe case" not in said
    else:
        assert (case.command, case.probe.options.gamma) == (("python", "run.py", *arguments.split()), gamma)
        assert "proposes the probe case run_probes" in said and re.search(f"rlrun probe .* run.py {arguments}\n", said)


def test_nothing_is_replaced_unasked(capsys):
    Path(SUITE).write_text("mine")
    init()
    assert "kept" in capsys.readouterr().out and Path(WORKFLOW).exists()
    with pytest.raises(UsageError, match="--force"):
        init()
    assert Path(SUITE).read_text() == "mine"
    init(force=True)
    assert "EDIT" in Path(SUITE).read_text() and list(load_suite(Path(SUITE)).cases) == ["train"]


def test_scripts_are_offered_by_a_prompt_on_a_terminal_and_else_as_commands(tmp_path_factory):
    write({"train.py": "exit('broken')", "train_more.py": "exit()"})
    said = rlrun("init", "--", "--note", "a: {b}, #c", expect=1, env={"TMPDIR": str(tmp_path_factory.mktemp("trials"))})
    assert "rlrun init --force --script train_more.py" in said.stdout and "broken" in said.stderr
    assert load_suite(Path(SUITE)).cases["train"].command[1:] == ("train.py", "--note", "a: {b}, #c")
    ours, theirs = pty.openpty()
    os.write(ours, b"2\n")
    subprocess.run([*RLRUN, "init", "--force", "--no-trial"], stdin=theirs, stderr=theirs, check=True, timeout=120)
    os.close(ours), os.close(theirs)
    assert list(load_suite(Path(SUITE)).cases) == ["train_more"]


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("EvalCallback(env, log_path=out)", "**/evaluations.npz"),
        ("configure(out, ['stdout', 'csv'])", "**/progress.csv"),
        ("# EvalCallback(env, log_path=out)", "metrics.jsonl"),
    ],
)
def test_without_a_trial_the_score_is_looked_for_where_the_script_puts_it(line, file, tmp_path):
    Path("plot.py").write_text("import argparse")
    Path("run.py").write_text(f"p.add_argument('env')\np.add_argument('--seed', required=True)\n{line}")
    initialize(tmp_path, InitOptions(trial=False))
    case = load_suite(Path(SUITE)).cases["run"]
    assert (case.command, case.score.file) == (("python", "run.py", "--seed", "{seed}"), file)
    assert "required arguments: env" in Path(SUITE).read_text()
