import json
from pathlib import Path

import pytest

from rlrun.errors import UsageError
from rlrun.release.check.load import compare_sources
from rlrun.release.record.store import Store
from tests.support.program import rlrun
from tests.support.releases import World, noisy


def write_scores(name, mean, seeds=5):
    rows = [f"<b>[red]a,{seed},{mean + seed}" for seed in range(seeds)]
    Path(name).write_text("\n".join(["case,seed,score", *rows]))


def test_two_csv_files_are_judged_and_reported():
    write_scores("old.csv", 100)
    write_scores("new.csv", 50)
    done = rlrun("compare", "old.csv", "new.csv", "--markdown", "out/pr.md", "--junit", "junit.xml", expect=1)
    assert "<b>[red]a: regressed" in done.stdout
    assert "regressed" in Path("out/pr.md").read_text()
    assert "<failure" in Path("junit.xml").read_text()
    same = json.loads(rlrun("compare", "old.csv", "old.csv", "--json", "--strict").stdout)
    assert (same["verdict"], same["cases"]["<b>[red]a"]["verdict"]) == ("pass", "identical")


def test_tags_record_files_and_csv_files_mix_and_a_record_lends_its_criteria():
    world = World(v1={"<b>[red]a": noisy(100)})
    Store(Path("releases")).save(world.check("v1", None, lower_is_better=True), str)
    write_scores("new.csv", 50)
    record = json.loads(rlrun("compare", "v1", "new.csv", "--json").stdout)
    assert (record["baseline"], record["cases"]["<b>[red]a"]["verdict"]) == ("v1", "improved")
    rlrun("compare", "new.csv", "releases/v1.json", expect=1)
    assert "Did you mean 'v1'" in rlrun("compare", "v1", "v11", expect=2).stderr


def test_files_with_no_case_in_common_are_no_answer():
    write_scores("old.csv", 100)
    Path("new.csv").write_text("case,seed,score\nother,0,1\n")
    assert "No case could be compared" in rlrun("compare", "old.csv", "new.csv", expect=3).stdout


def test_the_simulation_takes_a_csv_file_of_scores():
    write_scores("scores.csv", 100, seeds=10)
    outcomes = json.loads(rlrun("simulate", "scores.csv", "--releases", "10", "--cases", "3", "--json").stdout)
    assert {it["scenario"]: it["check_catches"] for it in outcomes}["one case drops 20%"] == 1
    assert {"fresh_rounds", "timed_rounds", "inconclusive"} <= outcomes[0].keys()


def export(name, mean, *more):
    """A table of runs as wandb exports it. `more` are further runs' state, seed and score."""
    runs = [*(("finished", seed, mean + seed) for seed in range(5)), *more]
    rows = [("Name", "State", "Runtime", "algo", "env_id", "seed", "eval/return")]
    rows += [(f"run-{n}", state, 60, "ppo", "Toy", seed, score) for n, (state, seed, score) in enumerate(runs)]
    Path(name).write_text("\n".join(",".join(f'"{cell}"' for cell in row) for row in rows))


def test_a_table_from_wandb_is_read_by_the_names_of_its_columns():
    export("old.csv", 100)
    export("new.csv", 50)
    assert "--columns" in rlrun("compare", "old.csv", "new.csv", expect=2).stderr
    said = rlrun(
        "compare", "old.csv", "new.csv", "--columns", "algo+env_id,seed,eval/return,Runtime", "--json", expect=1
    )
    case = json.loads(said.stdout)["cases"]["ppo Toy"]
    assert (case["verdict"], case["scores"], case["seconds"][0]) == ("regressed", [50, 51, 52, 53, 54], 60)


@pytest.mark.parametrize("columns", [",seed,eval/return", ("", "", "eval/return")])
def test_a_table_without_cases_is_one_case_and_takes_the_other_sides_name(columns):
    export("old.csv", 100)
    export("new.csv", 50)
    write_scores("plain.csv", 100)
    for old, name in (("old.csv", "eval/return"), ("plain.csv", "<b>[red]a")):
        cases = compare_sources(old, "new.csv", columns).cases
        assert {name: case.verdict for name, case in cases.items()} == {name: "regressed"}


@pytest.mark.parametrize(
    ("run", "verdict", "cause"),
    [
        (("crashed", 5, ""), "fail", "line 7 of new.csv has the state 'crashed'"),
        (("failed", "", 105), "fail", "has the state 'failed'"),
        (("finished", 5, "NaN"), "fail", "has no finite eval/return"),
        (("running", 5, 3), "incomplete", "Export the table again"),
    ],
)
def test_a_run_that_did_not_finish_has_no_score_and_is_not_passed_over(run, verdict, cause):
    export("old.csv", 100)
    export("new.csv", 100, run)
    record = compare_sources("old.csv", "new.csv", "env_id,seed,eval/return")
    assert record.verdict == verdict and cause in record.cases["Toy"].reason


def test_a_crashed_seed_that_was_run_again_is_mentioned():
    export("old.csv", 100)
    export("new.csv", 100, ("crashed", 0, ""))
    record = compare_sources("old.csv", "new.csv", "env_id,seed,eval/return")
    assert record.verdict == "pass" and "line 7 of new.csv has the state 'crashed'" in record.notes[-1]


@pytest.mark.parametrize("columns", ["seed,score", "a,b,", "", "env,seed,eval/return"])
def test_wrong_names_of_columns_are_refused_with_an_example(columns):
    export("old.csv", 100)
    with pytest.raises(UsageError, match="--columns env_id,seed,eval/return"):
        compare_sources("old.csv", "old.csv", columns)
