import json
import signal
import subprocess
from pathlib import Path

import pytest

from rlrun import errors
from rlrun.cli import tuning
from rlrun.config import compose
from rlrun.config.compose import load_config
from rlrun.errors import RlrunError, UsageError
from rlrun.launch.monitor.cancel import request_cancel
from rlrun.launch.monitor.listing import find_runs, list_runs
from rlrun.report.formatting import format_return
from rlrun.runs.folder import RunFolder
from rlrun.tuning.study import StudyFolder
from tests.support.cluster import ON_THE_CLUSTER, cluster, shared_cluster, wait_until  # noqa: F401
from tests.support.jobs import commit_files, write_files
from tests.support.tuning import PROGRAM, SMALL, plan, tune, use_script

X = "env.kwargs.x=interval(0,10)"
OUT = StudyFolder(Path("out"))
PLOTS = {name: getattr(tuning, name) for name in ("plot_progress", "plot_importance")}


@pytest.fixture(autouse=True)
def _quickly(monkeypatch, tmp_path_factory):
    """Plots are slow, and so is writing a snapshot, which tests with one home share."""
    monkeypatch.setenv("RLRUN_HOME", str(tmp_path_factory.getbasetemp() / "tuning-home"))
    for name in PLOTS:
        monkeypatch.setattr(tuning, name, lambda *_: None)


@pytest.fixture
def search(monkeypatch, tmp_path, capsys):
    """Runs a search of scripts, and returns its JSON."""
    use_script(monkeypatch, tmp_path / "plan.json")

    def run(*arguments, trials=2, seeds=1, base=SMALL):
        capsys.readouterr()
        tune(*base, *arguments, "--trials", trials, "--seeds", seeds, "--final-seeds", 2, "--json")
        return json.loads(capsys.readouterr().out)

    return run


def starts():
    return {str(file.parent): len(file.read_text().split()) for file in Path("out").rglob("starts")}


def states(found):
    return [trial["state"] for trial in found["trials"]]


def test_the_best_is_scored_on_fresh_seeds_and_written_as_a_config(search):
    found = search("env.kwargs.x=3,7,5", "seed=10", trials=9, seeds=2)
    best = found["best"]
    assert states(found) == ["finished"] * 3 and found["seeds"] == [10, 11]
    assert (best["search_score"], best["seeds"], best["score"]) == (17.5, [12, 13], 19.5)
    assert best["overrides"] == ["train.frames=100", "eval.every=25", "logger=none", "env.kwargs.x=7"]
    assert load_config(["tuned=best", "logger=none"], [OUT.config_dir]) == load_config(best["overrides"])


def test_hopeless_and_crashed_trials_are_stopped_and_the_search_goes_on(search, tmp_path):
    deeds = {"0002": "wait", "0002/seed=0": "crash", "0003/seed=0": "killed once", "0004": "killed", "0008": "bad wait"}
    plan(tmp_path, deeds)
    found = search(X, "--parallel", 1, trials=9, seeds=2)
    assert states(found) == ["finished", "failed", "finished", "failed", *["finished"] * 3, "pruned", "finished"]
    assert "the pole snapped" in found["trials"][1]["cause"] and "SIGKILL" in found["trials"][3]["cause"]
    assert (found["trials"][7]["pruned_at"], found["trials"][7]["score"]) == (50, None)
    assert not list(OUT.trial(8).rglob("checkpoints"))


def test_with_every_trial_failed_there_is_no_best(search, tmp_path, capsys):
    plan(tmp_path, {"trials": "crash"})
    with pytest.raises(RlrunError, match=r"(?s)Every trial failed.*the pole snapped.*rlrun logs") as raised:
        search(X)
    assert raised.value.exit_code == 1 and json.loads(capsys.readouterr().out)["best"] is None
    assert not OUT.best_file.exists()


def test_a_winner_that_fails_on_a_fresh_seed_has_no_score(search, tmp_path, capsys):
    plan(tmp_path, {"0001/seed=2": "crash"})
    with pytest.raises(RlrunError, match="failed on 1 of 2 fresh seeds"):
        search(X, trials=1)
    best = json.loads(capsys.readouterr().out)["best"]
    assert best["score"] is None and best["scores"][0] is not None


def test_more_trials_add_to_a_search_in_the_code_that_it_began_with(search, caplog):
    commit_files(Path.cwd(), {"mine.py": "a = 1"})
    first, before = search(X), starts()
    assert search(X, "launcher.timeout_min=5") == first and starts() == before and "has changed" not in caplog.text
    Path("mine.py").write_text("a = 2")
    assert search(X, trials=3)["trials"][:2] == first["trials"] and starts().items() > before.items()
    assert len({json.loads(file.read_text())["snapshot"]["path"] for file in Path("out").rglob("job.json")}) == 1


def test_without_a_run_dir_the_same_search_finds_its_folder_again(search):
    folders = [search(x, trials=1, base=SMALL[:-1])["folder"] for x in (X, X, "env.kwargs.x=1,2")]
    assert folders[0] == folders[1] != folders[2]


def test_another_search_in_the_same_folder_is_refused(search):
    write_files(Path("mine"), {"extra/a.yaml": "# @package _global_\nalgo: {gamma: 0.9}"})
    own = ["--config-dir", "mine", "extra=a"]
    search(X, *own, trials=1)
    stored = OUT.study_file.read_text()
    with pytest.raises(UsageError, match=r"--seeds: 1 -> 2\n.*x: interval\(0.0,10.0\) -> choice\(1,2\)\n.*not given"):
        search("env.kwargs.x=1,2", "algo.lr=0.1", *own, seeds=2)
    write_files(Path("mine"), {"extra/a.yaml": "# @package _global_\nalgo: {gamma: 0.5}"})
    compose._compose.cache_clear()  # as in a new process
    with pytest.raises(UsageError, match=r"algo.gamma: 0.9 -> 0.5"):
        search(X, *own)
    assert OUT.study_file.read_text() == stored


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"study.json": '{"format": 2}'}, "has format 2"),
        ({"study.json": '{"format": 1, "tri'}, "is damaged"),
        ({"trials.csv": "mine"}, "belongs to no search"),
    ],
)
def test_a_folder_that_it_cannot_use_is_left_as_it_is(search, files, said):
    write_files(OUT.path, files)
    with pytest.raises(UsageError, match=said):
        search(X)
    assert {file.name: file.read_text() for file in OUT.path.iterdir()} == files


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("env.num_env=1,2", "Did you mean"),
        ("env.num_envs=range(4)", "could draw env.num_envs=0"),
        ("env.num_envs=interval(1,4)", "For whole numbers"),
        ("algo=ppo,sac", "CartPole-v1 and Pendulum-v1"),
    ],
)
def test_a_bad_search_is_refused_before_anything_runs(search, given, said):
    with pytest.raises(UsageError, match=said):
        search(given)
    assert not OUT.path.exists()


def test_a_missing_optuna_gets_the_line_to_type(search, monkeypatch):
    monkeypatch.setitem(errors.EXTRAS, "tune", "no_such_module")
    with pytest.raises(UsageError, match=r"pip install .*\[tune\]"):
        search(X)


def test_users_text_stays_text_in_the_plots_and_the_table(search, monkeypatch):
    for name, plot in PLOTS.items():
        monkeypatch.setattr(tuning, name, plot)
    search("env.kwargs.note='$x^$ <b>',[1,2]", "env.kwargs.x=-1,-2", "env.kwargs.api_key=hunter2hunter2")
    plot = Path("out/importance.svg").read_text()
    assert "$x^$ &lt;b&gt;" in plot and "takes at least 9 trials" in plot
    assert "2 trials of 1 seed: 2 finished" in Path("out/progress.svg").read_text()
    assert "'-" not in OUT.table_file.read_text()
    assert not any("hunter2" in file.read_text() for file in Path("out").rglob("*") if file.is_file())


def waiting_program():
    """A search in another process, once its first trial has finished and its second is waiting."""
    plan(Path.cwd(), {"0002": "wait"})
    command = [*PROGRAM, "tune", *SMALL, X, "--trials=3", "--seeds=1", "--parallel=1", "--json"]
    program = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: (OUT.trial(2) / "seed=0/checkpoints").exists() or program.poll() is not None)
    return program


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_search_goes_on_where_it_was(search, stop):
    with waiting_program() as program:
        try:
            with pytest.raises(UsageError, match="Another `rlrun tune` is using"):
                search(X)
        finally:
            program.send_signal(stop)
            printed, said = program.communicate()
            Path("out/go").touch()
    if stop == signal.SIGINT:
        assert program.returncode == 3 and "repeat the command" in said and json.loads(printed)["best"] is None
    drawn = [str(trial.point["env.kwargs.x"]) for trial in OUT.load().trials]
    found = search(X, trials=3)
    assert states(found) == ["finished"] * 3 and [it["settings"]["env.kwargs.x"] for it in found["trials"][:2]] == drawn
    # A run outlives a killed search, and its result is used.
    assert [starts()[f"out/trials/000{n}/seed=0"] for n in (1, 2, 3)] == [1, 1 if stop == signal.SIGKILL else 2, 1]


def test_cancelling_its_runs_stops_the_search(search, tmp_path, monkeypatch):
    plan(tmp_path, {"trials": "wait"})
    monkeypatch.setattr("rlrun.report.jobs._summary", lambda _: request_cancel(find_runs(OUT.path)))
    with pytest.raises(errors.NoAnswerError, match="was cancelled"):
        search(X, "--parallel", 1)
    assert [trial.state for trial in OUT.load().trials] == ["running"]


@pytest.mark.parametrize(
    ("rates", "trials"), [("interval(1e-4,1e-3)", 1), pytest.param("1e-3,1e30", 2, marks=pytest.mark.slow)]
)
def test_real_runs_share_a_process_and_a_nan_fails_only_its_trial(rates, trials, capsys):
    tiny = ["train.frames=256", "algo.hidden=[8]", "eval.episodes=1", "video.enabled=false", "logger=none"]
    options = [f"--trials={trials}", "--seeds=2", "--final-seeds=2", "run_dir=out"]
    tune("algo=ppo", "compile=false", f"algo.lr={rates}", *tiny, *options)
    [best], failed = OUT.load().having("finished"), OUT.load().having("failed")
    assert ["NaN" in trial.cause for trial in failed] == [True] * (trials - 1)
    final = list_runs(find_runs(OUT.final(best.number)))
    assert all("shares its process" in run.status.log.read_text() for run in final)
    assert f"Score: {format_return(sum(run.score for run in final) / 2)} on 2 fresh seeds" in capsys.readouterr().out
    config, ran = load_config(["tuned=best"], [OUT.config_dir]), RunFolder(final[0].status.folder).manifest().config
    assert (config.algo, config.threads) == (ran["algo"], "auto")


@pytest.mark.slow
@ON_THE_CLUSTER
def test_a_search_on_slurm_prunes_and_survives_a_crash(search, cluster, tmp_path):  # noqa: F811
    plan(tmp_path, {"0002": "crash", "0009": "bad wait"})
    found = search(X, "--partition", "gpu", "launcher.gpus=0", "launcher.cpus=1", "--parallel", 4, trials=9)
    assert states(found) == ["finished", "failed", *["finished"] * 6, "pruned"]
    assert found["best"]["score"] == pytest.approx(found["best"]["search_score"] + 1.5)
    assert all(run.status.slurm_id and not run.status.live for run in list_runs(find_runs(OUT.path)))
