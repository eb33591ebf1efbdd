import json
from pathlib import Path

from rlrun.release.storage import Store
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
