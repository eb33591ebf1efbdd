import codecs
import re
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from rlrun.errors import UsageError
from rlrun.launch.jobs.job import fill
from rlrun.release.record.model import Criteria
from rlrun.release.scores.scoring import MAX_VALUES
from rlrun.release.suite.cases import MEAN_TRAINING_RETURN, seed_of
from rlrun.release.suite.load import find_suite, load_suite, select
from rlrun.release.verdict.protocol import FIRST_FRESH_INDEX

PLAIN = """\
seeds: 3
cases:
  één:
    command: [python, train.py, --seed, "{seed}"]
    floor: 250
"""


def suite(text, encode=str.encode):
    Path("suite.yaml").write_bytes(encode(textwrap.dedent(text)))
    return load_suite(Path("suite.yaml"))


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace('"{seed}"', "{seed}").encode(),
        lambda text: text.replace("250", "2.5e2").encode(),
        lambda text: re.sub(r"\[(.*)\]", lambda found: found[1].replace(",", ""), text).encode(),
    ],
    ids=["byte-order mark", "CRLF", "UTF-16", "unquoted placeholder", "exponent", "command on one line"],
)
def test_a_suite_reads_the_same_however_it_was_saved(encode):
    assert suite(PLAIN, encode).cases == suite(PLAIN).cases


def test_names_and_arguments_keep_the_text_that_was_typed():
    cases = suite("cases:\n  1.10: {command: [run, 1.10, no, 010, 1e-3, null, 12:30]}").cases
    assert cases["1.10"].command == ("run", "1.10", "no", "010", "1e-3", "null", "12:30")


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "empty"),
        ("- a\n", 1, "group of `key: value`"),
        ("seeds: 3\n", 1, "no cases"),
        ("cases:\n  a:\n\tcommand: x\n", 3, "tab"),
        ("cases:\n  a: {command: x}\n  a: {command: y}\n", 3, "'a' is repeated. It is also on line 2"),
        ("cases:\n  a_b: {command: x}\n  a: {command: y, matrix: {m: [b]}}\n", 3, "'a_b' is repeated"),
        ("cases:\n  a:\n    command: x\n    flor: 3\n", 4, "Did you mean 'floor'"),
        ("cases:\n  a:\n    command: x\n    tolerance: 0,2\n", 4, "tolerance should be a number"),
        ("cases:\n  a:\n    command: x\n    floor: .nan\n", 4, "floor should be a number"),
        ("seeds: 0\ncases:\n  a: {command: x}\n", 1, "from 1 to 1,000"),
        ("seeds: [1, 1]\ncases:\n  a: {command: x}\n", 1, "not a list"),
        ("cases:\n  a: {floor: 1}\n", 2, "either `train` or `command`"),
        ("cases:\n  a: {train: [], command: x}\n", 2, "either `train` or `command`"),
        ("cases:\n  a:\n    train: [seed=1]\n", 3, "the check sets seed"),
        ("cases:\n  a:\n    train: [ppo]\n", 3, "not an override"),
        ("cases:\n  a:\n    command: [x, --seed={seed}]\n", 3, "Quote an item"),
        ("cases:\n  a:\n    command: x | tee log\n", 3, "without a shell"),
        ("cases:\n  a:\n    command: x\n    score: {file: ../scores.csv}\n", 4, "no '..'"),
        ("cases:\n  a:\n    command: x\n    score: {pattern: 'r=('}\n", 4, "not a regular expression"),
        ("cases:\n  a:\n    command: x\n    score: {pattern: 'r=.*'}\n", 4, "one group"),
        ("cases:\n  a:\n    command: x {matrix.evn}\n    matrix: {env: [b]}\n", 3, "Did you mean 'matrix.env'"),
        ("cases:\n  a:\n    command: x\n    resources:\n      gpus: many\n", 5, "resources.gpus"),
        ("cases:\n  a:\n    command: x\n    variables: {HF_TOKEN: abc}\n", 4, "Export it in your shell"),
        ('cases:\n  "a\\e[2J": {command: x}\n', 2, "cannot name a case"),
        ("imports: [stable-baselines3]\ncases:\n  a: {command: x}\n", 1, "follows `import`"),
        ("cases: !!python/name:os.getcwd ''\n", 1, "plain values"),
        ("\ncases: " + "[" * 5000, 2, "nested over 20"),
        ("cases: &loop {a: *loop}\n", 1, "nested over 20"),
        ("seeds: 1000\ncases:\n  a: {command: x, matrix: {m: [a,b,c,d], n: [a,b,c]}}\n", 3, "over 10,000 runs"),
    ],
)
def test_a_mistake_is_named_with_file_line_and_cause(text, line, cause):
    with pytest.raises(UsageError, match=rf"^suite\.yaml, line {line}: .*{re.escape(cause)}"):
        suite(text)


def test_a_file_that_is_too_large_or_expands_too_far_is_refused():
    with pytest.raises(UsageError, match="over 1,000,000 bytes"):
        suite(PLAIN + "#" * 1_000_000)
    levels = "".join(f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 10)}]\n" for n in range(9))
    with pytest.raises(UsageError, match="over 200,000 values"):
        suite(f"l0: &l0 x\n{levels}")


def test_another_encoding_is_refused_with_its_line():
    with pytest.raises(UsageError, match="line 3: this is not UTF-8"):
        suite(PLAIN, lambda text: text.encode("latin-1"))


def test_defaults_and_a_matrix_expand_into_cases():
    cases = suite("""
        defaults:
          seeds: 2
          floor: 1
          variables: {A: a}
          score: {file: log.csv, key: reward, last: 3}
          command: [run, "{matrix.algo}", "{matrix.env}", "{env}"]
        cases:
          zoo:
            matrix:
              algo: [ppo, sac]
              env: {hopper: {floor: 500, resources: {gpus: 2}}, ant: }
            variables: {B: "{matrix.algo}"}
            score: {key: return}
          own: {train: [algo=ppo], floor: null}
          printed: {command: [run], score: {pattern: "r=(.*)"}}
    """).cases
    assert list(cases) == ["zoo_ppo_hopper", "zoo_ppo_ant", "zoo_sac_hopper", "zoo_sac_ant", "own", "printed"]
    hopper = cases["zoo_sac_hopper"]
    assert hopper.command == ("run", "sac", "hopper", "{env}")
    assert (hopper.seeds, hopper.variables, hopper.resources) == (2, {"A": "a", "B": "sac"}, {"gpus": "2"})
    assert (hopper.score.file, hopper.score.key, hopper.score.last) == ("log.csv", "return", 3)
    assert [case.criteria.floor for case in cases.values()] == [500, 1, 500, 1, None, 1]
    assert (cases["own"].command, cases["printed"].score.file, cases["printed"].score.last) == (None, None, 3)


def test_yaml_anchors_share_keys_between_cases():
    cases = suite("cases:\n  a: &a {command: x, floor: 1}\n  b: {<<: *a, floor: 2}\n").cases
    assert (cases["b"].command, cases["b"].criteria.floor) == (("x",), 2)


def test_each_release_gets_the_command_of_its_time():
    case = suite("""
        cases:
          a:
            command: [newest]
            score: {key: new, last: 2}
            since: "2"
            before:
              "10": {command: [older]}
              "4": {command: [oldest], score: {key: old}}
    """).cases["a"]
    at = {version: case.in_release(lambda bound, version=version: version < int(bound)) for version in (1, 2, 4, 10)}
    assert at[1] is None
    assert [(it.command[0], it.score.key, it.score.last) for it in (at[2], at[4], at[10])] == [
        ("oldest", "old", 2),
        ("older", "new", 2),
        ("newest", "new", 2),
    ]


@pytest.mark.parametrize(
    ("setup", "commands"),
    [
        ("pip install .", [("pip", "install", ".")]),
        ("[pip, install, .]", [("pip", "install", ".")]),
        ("[[pip, install, .], [make]]", [("pip", "install", "."), ("make",)]),
        ("{command: [pip install ., make], inherit: yes}", [("pip", "install", "."), ("make",)]),
    ],
)
def test_setup_is_one_command_or_several(setup, commands):
    assert list(suite(f"setup: {setup}\n{PLAIN}").setup.commands) == commands


def test_only_known_placeholders_are_filled_and_only_once():
    text = '{seed} {"a": {seed}} {other} ${seed} ${oc.env:HOME} {} {out}'
    assert fill(text, {"seed": "7", "out": "{seed}"}) == '7 {"a": 7} {other} ${seed} ${oc.env:HOME} {} {seed}'


@given(st.text(min_size=1), st.text(min_size=1))
def test_seeds_are_distinct_within_a_case_and_between_cases(one, other):
    indices = [*range(50), *range(FIRST_FRESH_INDEX, FIRST_FRESH_INDEX + 50)]
    seeds = {seed_of(name, index) for name in (one, other) for index in indices}
    assert len(seeds) == len(indices) * len({one, other})
    assert all(0 <= seed < 2**31 for seed in seeds)


def test_seeds_never_change_since_records_depend_on_them():
    assert [seed_of("ppo_cartpole", index) for index in (0, 1)] == [898543144, 267171398]


def test_the_default_suite_is_the_folders_own_or_else_quick():
    assert find_suite(None) == find_suite("quick")
    Path("rlrun-suite.yaml").write_text(PLAIN)
    assert find_suite(None) == Path("rlrun-suite.yaml")
    with pytest.raises(UsageError, match="Did you mean 'quick'"):
        find_suite("quik")


@pytest.mark.parametrize("name", ["quick", "sota"])
def test_every_scored_case_of_a_shipped_suite_has_a_floor(name):
    assert all(case.probe or case.criteria.floor is not None for case in load_suite(find_suite(name)).cases.values())


def test_only_and_seeds_are_checked():
    assert [case.seeds for case in select(suite(PLAIN), ["één"], 7)] == [7]
    with pytest.raises(UsageError, match="Unknown case 'b'"):
        select(suite(PLAIN), ["b"])
    with pytest.raises(UsageError, match="--seeds 0"):
        select(suite(PLAIN), seeds=0)


def test_more_scores_add_to_the_defaults_and_inherit_the_criteria_that_have_no_unit():
    cases = suite("""
        defaults:
          score: {file: a.csv}
          more_scores: {training: {file: a.csv, key: return, last: all}}
        cases:
          script:
            command: [train]
            random: -1200
            tolerance: 0.1
            more_scores: {cost: {pattern: 'cost (.+)', lower_is_better: true, scale: 5}}
          trained: {train: [algo=ppo]}
          plain: {train: [algo=ppo], more_scores: {training: null}}
          probed: {probe: {train: [algo=ppo]}}
    """).cases
    training, cost = cases["script"].more_scores.values()
    assert (training.scoring.last, training.criteria) == (MAX_VALUES, Criteria(tolerance=0.1))
    assert (cost.scoring.file, cost.criteria) == (None, Criteria(tolerance=0.1, lower_is_better=True, scale=5))
    assert cases["trained"].more_scores == {"training": MEAN_TRAINING_RETURN}
    assert cases["plain"].more_scores == cases["probed"].more_scores == {}


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("[training]", "more_scores should be a group"),
        ("{file: a.csv, key: b}", "'file', under more_scores, should name a score"),
        ("{training: {last: 5}}", "hold its `key`, `pattern` or `file`"),
        ("{training: {kye: b}}", "Did you mean 'key'"),
        ("{training: {key: b, last: 0}}", "last should be a whole number"),
        ("{training: {key: b, scale: 0}}", "scale should be above 0"),
        ("{' ': {key: b}}", "the name of a score"),
    ],
)
def test_a_wrong_further_score_is_refused_with_its_line(entry, words):
    with pytest.raises(UsageError, match=f"suite.yaml, line 6: .*{words}"):
        suite(f"{PLAIN}    more_scores: {entry}\n")
