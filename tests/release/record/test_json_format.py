import json
from dataclasses import replace
from pathlib import Path

import pytest

from rlrun.errors import UsageError
from rlrun.release.record.json_format import read_record, to_json, write_record
from rlrun.release.record.model import Conditions, Revision, thinned
from tests.support.releases import World, crash, noisy, with_case, with_trials

FILE = Path("v2.json")


def checked():
    cases = {name: noisy(100) for name in ("a", "b", 'é"<,\n', "gone")}
    world = World(v1=cases, v2={"a": noisy(50), "b": crash, 'é"<,\n': noisy(100)})
    return with_case(world.check(), "a", conditions=Conditions(packages={"torch": "2"}, settings={"hidden": [8, 8]}))


def test_a_record_reads_back_as_it_was_written():
    record = with_case(
        with_trials(checked(), "a", curve=[(0, 1.5), (10, 2.5)]), "b", code=Revision(tag="v2", dirty=True)
    )
    write_record(FILE, record)
    again = read_record(FILE)
    assert json.loads(FILE.read_text()) == to_json(record) == to_json(again)
    for name, case in record.cases.items():
        assert replace(again.cases[name], fresh=[], baseline=None) == replace(case, fresh=[], baseline=None)


def test_the_json_has_the_promised_keys_even_where_they_are_empty():
    stored = to_json(World(v1={"a": crash}).check("v1", None, seeds=2))
    assert stored.keys() >= {"format", "tag", "commit", "baseline", "verdict", "pooled", "cases"}
    expected = {"scores": [None, None], "seconds": [None, None], "verdict": "failed", "time_verdict": "not_comparable"}
    assert stored["cases"]["a"].items() >= expected.items()


def test_a_record_of_25_cases_with_long_curves_is_small():
    curve = [(step, step / 7) for step in range(0, 1_000_001, 100)]
    assert (len(thinned(curve)), thinned(curve)[0][0], thinned(curve)[-1][0]) == (40, 0, 1_000_000)
    record = World(v1={str(number): noisy(100) for number in range(25)}).check("v1", None)
    for name in record.cases:
        record = with_trials(record, name, curve=thinned(curve))
    write_record(FILE, record)
    assert FILE.stat().st_size < 120_000


def text(cases, format=1):
    return f'{{"format": {format}, "tag": "v2", "cases": {{{cases}}}}}'


def test_scores_alone_make_a_record():
    FILE.write_text(text('"a": {"scores": [1, 2.5]}'))
    assert read_record(FILE).cases["a"].scores == [1, 2.5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text("", format=2), "format 2"),
        (text('"a": {"scores": [1, NaN]}'), "cases.a.scores.1 is NaN"),
        (text('"a": {"scores": ["nan"]}'), "score nan"),
        (text('"a": {"scores": ["high"]}'), "valid number"),
        (text('"a": {"scores": [1]}, "a": {"scores": [2]}'), "'a' appears twice"),
        (text('"a": {"scores": [1, 2], "trials": [{"index": 0, "seed": 7}, {"index": 1, "seed": 7}]}'), "seed 7 twice"),
        (text('"a": {"scores": [1, 2], "seconds": [1]}'), "same length"),
        (text('"a": {"scores": [1], "seconds": [-1]}'), "-1.0 seconds"),
        (text('"a": {"scores": [1], "criteria": {"scale": 0}}'), "above 0"),
        (text('"a": 3'), "list of scores"),
        (text('"a": ' + "[" * 40 + "]" * 40), "nested deeper"),
        ('{"format": 1, "cases": {}}', "tag: field required"),
        ('{"format": 1,\n<<<<<<< HEAD', "line 2"),
    ],
)
def test_a_damaged_record_is_refused_with_the_cause(content, cause):
    FILE.write_text(content)
    with pytest.raises(UsageError, match=f"v2.json.*{cause}"):
        read_record(FILE)
