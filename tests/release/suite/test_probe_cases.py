import re
import textwrap
from pathlib import Path

import pytest

from rlrun.errors import UsageError
from rlrun.probes.options import ProbeOptions
from rlrun.release.record.model import Criteria
from rlrun.release.suite.load import load_suite, select
from rlrun.release.suite.schema import with_suite_keys


def suite(text):
    Path("suite.yaml").write_text(textwrap.dedent(text))
    return load_suite(Path("suite.yaml"))


def test_a_probe_case_inherits_what_it_can_use_and_ignores_the_rest():
    loaded = suite("""
        seeds: 7
        defaults:
          command: [python, train.py]
          score: {key: return}
          floor: 100
          timeout_min: 9
          before: {v2: {command: [python, old.py], score: {key: old}, variables: {OLD: 1}}}
        cases:
          scored:
          probed:
            probe:
              command: python train.py --env {env_id}
              actions: discrete
              gamma: 0.9
              target_entropy: -1
              memory: yes
              only: [learns, reset]
              steps: 5e3
              seeds: 2
              hang_seconds: 30
              known_failures: reset
    """)
    scored, probed = select(loaded, seeds=20)
    assert (scored.seeds, scored.probe, probed.seeds) == (20, None, 0)
    assert probed.probe.options == ProbeOptions(
        actions="discrete",
        gamma=0.9,
        target_entropy=-1,
        memory=True,
        only=("learns", "reset"),
        steps=5000,
        seeds=2,
        hang_seconds=30,
    )
    assert (probed.probe.known_failures, probed.timeout_min, probed.criteria) == (("reset",), 9, Criteria())
    older = probed.in_release(lambda version: True)
    assert older.command == probed.command == ("python", "train.py", "--env", "{env_id}")
    assert (older.probe, older.variables) == (probed.probe, {"OLD": "1"})


def test_a_matrix_cell_and_an_older_release_add_to_the_probe_group():
    cases = suite("""
        cases:
          "{matrix.algo}_probes":
            probe: {train: ["algo={matrix.algo}"], steps: 900}
            matrix:
              algo: {ppo: , dqn: {probe: {known_failures: [reset]}}}
            before: {v1: {probe: {command: [old, "{env_id}"]}}}
    """).cases
    found = {name: (case.train, case.probe.options.steps, case.probe.known_failures) for name, case in cases.items()}
    assert found == {"ppo_probes": (("algo=ppo",), 900, ()), "dqn_probes": (("algo=dqn",), 900, ("reset",))}
    older = cases["ppo_probes"].in_release(lambda version: True)
    assert (older.train, older.command, older.probe.options.steps) == (None, ("old", "{env_id}"), 900)


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        ("probe: {gamma: 0.9}", 3, "probe needs either `train` or `command`"),
        ("probe: {train: [], command: x}", 3, "probe needs either"),
        ("probe: yes", 3, "probe should be a group"),
        ("probe: {train: []}\ntrain: []", 2, "or else `probe`"),
        ("probe: {train: []}\nfloor: 1", 4, "`floor` is for a case with a score"),
        ("probe: {train: []}\nmatrix: {x: [1]}\nscore: {key: a}", 5, "`score` is for a case with a score"),
        ("probe: {train: []}\nseeds: 3", 4, "put it under `probe`"),
        ("probe:\n  train: []\n  gama: 1", 5, "Did you mean 'gamma'"),
        ("probe:\n  train: []\n  gamma: 2", 5, "at most 1, not 2"),
        ("probe:\n  train: []\n  only: []", 5, "No probe is named"),
        ("probe:\n  train: []\n  actions: box", 5, "Unknown actions 'box'"),
        ("probe:\n  train: []\n  known_failures:\n  - reset\n  - timelimit", 7, "Did you mean 'time_limit'"),
        ("probe:\n  train: [train.frames=9]", 4, "use `steps` under `probe`"),
        ("probe:\n  train: [env=hopper]", 4, "brings its own environment"),
        ("probe:\n  command: run --env {env}", 3, "{env} is the folder of the Python environment"),
        ("probe: {train: []}\nbefore:\n  v1: {train: []}", 5, "`before` cannot make a probe case of a scored one"),
    ],
)
def test_a_mistake_is_named_with_its_line(lines, line, cause):
    with pytest.raises(UsageError, match=f"suite.yaml, line {line}: .*{re.escape(cause)}"):
        suite("cases:\n  a:\n" + textwrap.indent(lines, "    "))


def test_advice_names_the_suites_keys_and_a_scripts_own_words_stay():
    assert with_suite_keys("Slow. Try --steps 400000.") == "Slow. Try `steps: 400000` under `probe`."
    assert with_suite_keys("If so, raise --hang-seconds.") == "If so, raise `hang_seconds` under `probe`."
    assert with_suite_keys("unrecognized arguments: --steps 9") == "unrecognized arguments: --steps 9"
