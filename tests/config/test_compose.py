import re
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from rlrun.config.compose import choices, load_config, override_config, sweep
from rlrun.config.overrides import text_override
from rlrun.errors import EXTRAS, UsageError, require_extra


def test_an_algorithm_chooses_its_environment_and_their_tuned_settings():
    tuned, plain = load_config(["algo=sac"]), load_config(["algo=sac", "env=hopper"])
    assert (tuned.env.id, plain.env.id) == ("Pendulum-v1", "Hopper-v5")
    assert tuned.algo["hidden"] != plain.algo["hidden"]


def test_an_environment_id_drops_the_default_environments_tuning():
    config = load_config(["algo=ppo", "env.id=Acrobot-v1"])
    assert config.algo == load_config(["algo=ppo", "~tuned"]).algo != load_config(["algo=ppo"]).algo
    assert config.case_name == "ppo_Acrobot-v1"


def test_values_read_as_people_type_them():
    config = load_config(["env.kwargs.g=9", "env.kwargs.file=/a b/é.xml", "train.frames=1e6", "+seed=1_000"])
    assert config.env.kwargs == {"g": 9, "file": "/a b/é.xml"}
    assert (config.train.frames, config.seed) == (1_000_000, 1000)


@pytest.mark.parametrize("text", ["1.10", "1234e56", "007", "true", "a,b", "my run/é", "${HOME}", "a=b", "???", "[x"])
def test_text_keys_stay_text(text):
    config = load_config([f"release={text}", f"run_dir={text}"])
    assert config.release == config.run_dir == text


@given(st.text(min_size=1))
def test_any_text_survives_being_an_override(text):
    assert load_config([text_override("run_dir", text)]).run_dir == text


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("algo=pp", "Unknown algorithm 'pp'. Did you mean 'ppo'?"),
        ("env=cartpol", "Did you mean 'cartpole'?"),
        ("env=FrozenLake-v1", "write env.id=FrozenLake-v1"),
        ("sed=1", "Did you mean 'seed'?"),
        ("+train.frame=9", "Unknown key 'train.frame'. Did you mean 'train.frames'?"),
        ("seed=abc", "seed='abc': should be a valid integer"),
        ("seed=true", "should be a number"),
        ("train.frames=0", "train.frames=0: should be greater than 0"),
        ("train.frames=1.5", "fractional"),
        ("checkpoint.every_seconds=nan", "finite"),
        ("device=tpu", "should be auto, cpu, cuda or cuda:N"),
        ("release=" + "v" * 65, "1 to 64 characters"),
        ("seed=0,1", "Sweep over them with -m"),
        ("algo.hidden=[64,", "Cannot read algo.hidden=[64,"),
        ("seed", "is not an override"),
        ("seed=${nothing}", "Cannot work out seed"),
        ("train=3", "should be a group of settings"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load_config([override])


def test_sweeps_follow_hydras_syntax():
    assert sweep(["algo.hidden=[64,64]", "seed=range(1,3)", "run_dir=a,b"]) == [
        ["algo.hidden=[64,64]", "seed=1", "run_dir=a,b"],
        ["algo.hidden=[64,64]", "seed=2", "run_dir=a,b"],
    ]
    assert sweep(["algo=glob(*,exclude=ppo)"]) == [[f"algo={name}"] for name in choices("algo") if name != "ppo"]
    assert [load_config(run).algo["hidden"] for run in sweep(["algo.hidden=[8],[4,4]"])] == [[8], [4, 4]]
    ids = ["CartPole-v1", "my.module:Mine-v0"]
    assert [load_config(run).env.id for run in sweep([f"env.id={','.join(ids)}"])] == ids


@pytest.mark.parametrize("override", ["seed=range(0)", "algo=glob(x*)", "seed=interval(0,1)", "seed=range(10000000)"])
def test_a_sweep_with_no_runs_or_too_many_is_refused(override):
    with pytest.raises(UsageError):
        sweep([override])


def test_a_users_folder_adds_groups(tmp_path):
    folder = tmp_path / "my configs é"
    for name, text in {"env/lake": "name: lake\nid: FrozenLake-v1", "trial/a": "# @package _global_\nseed: 7"}.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / f"{name}.yaml").write_text(text)
    config = load_config(["env=lake", "+trial=a"], [folder])
    assert (config.env.id, config.seed) == ("FrozenLake-v1", 7)


def test_a_dataset_chooses_the_config_of_its_environment_whatever_the_others_hold(monkeypatch):
    monkeypatch.setattr("rlrun.config.compose.recorded_env", lambda name: {"id": "Mine-v0"})
    Path("configs/env").mkdir(parents=True)
    Path("configs/env/broken.yaml").write_text("id: [Other-v0\n")
    Path("configs/env/larger.yaml").write_text("name: larger\nid: Larger-v0  # than Mine-v0\n")
    Path("configs/env/mine.yaml").write_text("name: mine\nid: 'my_envs:Mine-v0'\n")
    assert load_config(["algo=bc", "dataset.id=mine-v0"], [Path("configs")]).env.name == "mine"


def test_a_stored_config_takes_new_values_but_no_new_algorithm():
    config = override_config(load_config([]), ["train.frames=7", "logger=csv"])
    assert (config.train.frames, config.logger.name) == (7, "csv")
    with pytest.raises(UsageError, match="cannot change its algorithm"):
        override_config(config, ["algo=dqn"])


def test_a_missing_extra_gives_the_line_that_installs_it(monkeypatch):
    monkeypatch.setitem(EXTRAS, "atari", "no_such_module")
    with pytest.raises(UsageError, match=r"pip install .*\[atari\]"):
        require_extra("atari", "Pong")


@pytest.mark.parametrize("pair", choices("tuned"))
def test_every_tuned_file_is_applied_to_its_pair(pair):
    algo = max((name for name in choices("algo") if pair.startswith(f"{name}_")), key=len)
    chosen = [f"algo={algo}", f"env={pair.removeprefix(f'{algo}_')}"]
    assert load_config(chosen) != load_config([*chosen, "~tuned"])
