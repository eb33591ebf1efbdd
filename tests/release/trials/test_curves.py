from tests.support.library import SCRIPT, SUITE, Library
from tests.support.wandb_server import metric_rows, offline_history, offline_records


def test_a_scripts_curve_reaches_wandb_under_the_uniform_names(tmp_path):
    library = Library(tmp_path, f"{SUITE}    score: {{key: reward, step: t}}\n")
    library.write("train.py", SCRIPT.replace("eval/return", "reward").replace("frames", "t"))
    commit = library.commit("v1")
    case = library.check("v1", "--seeds", 1, logger="wandb")["cases"]["toy"]
    records = offline_records(library.root / "runs" / case["trials"][0]["folder"])
    run = next(record.run for record in records if record.HasField("run"))
    assert (run.project, run.run_group, list(run.tags)) == ("rlrun", "v1/toy", ["v1", commit[:7]])
    assert metric_rows(offline_history(records))[-1] == {"frames": 400, "eval/return": case["scores"][0]}
