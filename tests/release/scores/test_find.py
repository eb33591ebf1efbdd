import re
from pathlib import Path

import numpy as np
import pytest

from rlrun.release.scores.find import NoScoreError
from tests.support.logs import CURVE, read, write, write_events


@pytest.mark.parametrize(
    ("name", "text", "scoring"),
    [
        ("metrics.jsonl", "".join(f'{{"frames": {s}, "eval/return": {v}}}\n{{"loss": 1}}\n' for s, v in CURVE), {}),
        ("a.jsonl", "\r\n".join(f'{{"t": {s}, "eval": {{"return": {v}}}}}' for s, v in CURVE), {"step": "t"}),
        ("a.json", '[{"step": 100, "r": 1.5}, {"step": 200, "r": 9}, {"step": 300, "r": 4.5}]', {"key": "r"}),
        ("a.csv", "r,loss,time/total_timesteps\n1.5,,100\n,7,150\n9,,200\n4.5,,300\n,7,350\n", {"key": "r"}),
        ("a.csv", "\ufeffMy run\r\n\r\nStep;Eval/R\r\n100;1,5\r\n200;9\r\n300;4,5\r\n", {"key": "Eval/R"}),
        ("a.csv", '#{"t_start": 1, "env_id": "x"}\nr,l,t\n1.5,1,100\n9,1,200\n4.5,1,300\n', {"key": "r", "step": "t"}),
        ("a.csv", "100,1.5\n200,9.0\n300,4.5\n", {}),
        ("a.log", "1.5,0,100\n9,0,200\n4.5,0,300\n", {"key": "1", "step": "3", "format": "csv"}),
        ("a.log", "at 100: \x1b[1m1.5\x1b[0m\nat 200: 9\nat 300: 4.5\n", {"pattern": r"at (?P<step>\d+): (\S+)"}),
    ],
)
def test_the_score_is_the_last_value_and_the_steps_make_the_curve(name, text, scoring):
    write(f"out/{name}", text)
    reading = read(file=name, **scoring)
    assert (reading.score, reading.final_step, reading.curve) == (4.5, 300, CURVE)
    assert read(file=name, last=2, **scoring).score == 6.75


@pytest.mark.parametrize("as_tensor", [False, True])
@pytest.mark.parametrize("glob", ["runs/*", "runs/*/events.out.tfevents.*", "runs"])
def test_tensorboard_events_of_one_run_may_span_files(glob, as_tensor):
    write_events("view/runs/sac__1700", CURVE[:1], as_tensor)
    write_events("view/runs/sac__1700", CURVE[1:], as_tensor)
    assert read(file=glob, key="charts/return").curve == CURVE


def test_tensorboard_events_of_two_runs_or_cut_off_are_refused():
    write_events("view/runs/a", CURVE)
    with pytest.raises(NoScoreError, match="Did you mean 'charts/return'"):
        read(file="runs", key="chart/return")
    write_events("view/runs/b", CURVE)
    for glob in ("runs", "runs/*"):
        with pytest.raises(NoScoreError, match="should match one run, and matches 2"):
            read(file=glob, key="charts/return")
    [file] = Path("view/runs/a").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(NoScoreError, match="cut off"):
        read(file="runs/a", key="charts/return")


def test_an_npz_row_is_the_mean_of_its_episodes():
    Path("out").mkdir()
    np.savez("out/evaluations.npz", timesteps=[100, 200, 300], results=[[1, 2], [9, 9], [4, 5]])
    assert read(file="evaluations.npz", key="results").curve == CURVE
    np.savez("out/objects.npz", results=np.array([{}], dtype=object))
    with pytest.raises(NoScoreError, match="not an NPZ file of numbers"):
        read(file="objects.npz", key="results")


def test_a_pattern_reads_the_output_and_counts_values_that_have_no_step():
    reading = read("return=-1e1\nloss=3\nreturn=2\n", file=None, pattern=r"^return=(\S+)")
    assert (reading.score, reading.final_step, reading.curve) == (2, None, [(1, -10), (2, 2)])


@pytest.mark.parametrize(
    ("pattern", "output", "cause"),
    [
        (r"return=([\d.]+)", "return=450.0\nreturn=nan\n", "is NaN"),
        (r"return=(-?\d+\.\d+) ", "return=450.0 \nreturn=-Inf \n", "is infinite"),
        (r"return=([\d.]+)", "return=4.5e-03", "only 4.5 of the number 4.5e-03"),
        (r"return\D*([\d.]+)", "return: -450.0", "only 450.0 of the number -450.0"),
        (r"return.*(\d+)", "return: 459", "only 9 of the number 459"),
    ],
)
def test_a_pattern_that_misses_a_nan_or_a_part_of_the_number_gives_no_score(pattern, output, cause):
    with pytest.raises(NoScoreError, match=re.escape(cause)):
        read(output, file=None, pattern=pattern)


@pytest.mark.parametrize(
    "output", ["return=nan\nreturn=45, loss=nan", "return-45.pt", "return ---45---", "return 45.0"]
)
def test_what_stands_beside_a_whole_number_does_no_harm(output):
    assert read(output, file=None, pattern=r"return[ =-]+(\d+(?:\.\d+)?)").score == 45


def test_rows_after_the_expected_step_may_lack_the_score():
    write("out/a.csv", "step,r\n1,2\n2,3\n3,\n")
    assert read(file="a.csv", key="r", expected_step=2).score == 3


def test_out_is_searched_before_the_working_directory():
    write("view/a.csv", "1,1\n")
    assert read(file="*.csv").score == 1
    write("out/b.csv", "1,2\n")
    assert read(file="*.csv").score == 2


def test_a_link_is_no_second_run_and_never_leads_to_a_shared_file():
    write("view/runs/1/a.csv", "1,5\n")
    Path("view/runs/latest").symlink_to("1")
    assert read(file="runs/*/a.csv").score == 5
    write("elsewhere/a.csv", "1,5\n")
    Path("view/logs").symlink_to("../elsewhere")
    with pytest.raises(NoScoreError, match="No file matches"):
        read(file="logs/a.csv")


@pytest.mark.parametrize(
    ("files", "scoring", "cause"),
    [
        ({"log.csv": "1,1\n"}, {}, "No file matches 'metrics.jsonl'. The command wrote log.csv"),
        ({}, {}, "say where the score is with the case's `score`"),
        ({"1/a.csv": "1,1\n", "2/a.csv": "1,1\n"}, {"file": "*/a.csv"}, "matches 2: 1/a.csv, 2/a.csv"),
        ({"metrics.jsonl": ""}, {}, "no value for 'eval/return'"),
        ({"metrics.jsonl": '{"eval/returns": 1}\n'}, {}, "Did you mean 'eval/returns'"),
        ({"metrics.jsonl": '{"eval/return": 1}\n{"eval/return": NaN}\n'}, {}, "is NaN"),
        ({"metrics.jsonl": '{"eval/return": 1}\n{"eval/return": -Infinity}\n'}, {}, "is infinite"),
        ({"metrics.jsonl": '{"eval/return": 1}\n{"eval/ret'}, {}, "line 2: this is not JSON, or was cut off"),
        ({"metrics.jsonl": '{"eval/return": true}\n'}, {}, "is not a number"),
        ({"metrics.jsonl": '{"eval/return": 1}\n'}, {"step": "t"}, "Unknown step column 't'"),
        ({"metrics.jsonl": '{"eval/return": 1}\n'}, {"expected_step": 5}, "has no steps"),
        ({"a.csv": "100,1\n"}, {"file": "a.csv", "expected_step": 200}, "step 100, short of the expected 200"),
        ({"a.csv": "step,r\n1,2\n2,nan\n"}, {"file": "a.csv", "key": "r"}, "is NaN"),
        ({"a.csv": "step,r\n1,2\n2,3\n3,\n"}, {"file": "a.csv", "key": "r"}, "as if it became NaN"),
        ({"a.json": '[{"r": 2}, {"r": 3}, {"r": null}]'}, {"file": "a.json", "key": "r"}, "as if it became NaN"),
        ({"a.csv": "step,r,loss\n1,200,1\n2,3"}, {"file": "a.csv", "key": "r"}, "line 3: this row was cut off"),
        ({"a.csv": "step,r\n1,2\n2,oops\n"}, {"file": "a.csv", "key": "r"}, "line 3"),
        ({"a.csv": "step,r\n1,2\n"}, {"file": "a.csv", "key": "reward"}, "no column 'reward'"),
        ({"a.csv": "1,2,3\n"}, {"file": "a.csv"}, "as column numbers, from 1 to 3"),
        ({"a.txt": "1\n"}, {"file": "a.txt"}, "Cannot tell the format"),
    ],
)
def test_a_doubtful_source_gives_its_cause_and_no_score(files, scoring, cause):
    for name, text in files.items():
        write(f"out/{name}", text)
    with pytest.raises(NoScoreError, match=re.escape(cause)):
        read(**scoring)
