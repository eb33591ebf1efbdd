from pathlib import Path

import pytest

from rlrun.config.compose import load_config
from rlrun.errors import UsageError
from rlrun.tuning.best_config import config_text
from tests.support.jobs import write_files


def read_back(config):
    write_files(Path("best"), {"tuned/best.yaml": config_text(config, 1)})
    return load_config(["tuned=best"], [Path("best")]).to_dict()


@pytest.mark.parametrize("overrides", ["algo=sac algo.lr=1e-5 ~algo.gamma", "algo=iql train.updates=7", "env=maze"])
def test_the_config_stands_by_itself(overrides):
    write_files(Path("mine"), {"env/maze.yaml": "name: maze\nid: Maze-v0\nkwargs: {size: 3}\n"})
    config = load_config(overrides.split(), [Path("mine")]).to_dict()
    assert read_back(config) == config


def test_text_stays_text():
    texts = ["1e3", "no", "null", "1:30", "${seed}", "\\${oc.env:HOME}", "a: b # c", "line\nbreak\x1b", "é\u00a0'\""]
    config = load_config([]).to_dict()
    config["env"]["kwargs"] = {"texts": texts, "1e3": 1, "on": 2}
    assert read_back(config) == config


def test_a_credential_is_left_for_train_to_ask_for():
    config = load_config(["env.kwargs.api_key=hunter2hunter2"]).to_dict()
    assert "hunter2" not in config_text(config, 1)
    with pytest.raises(UsageError, match=r"env\.kwargs\.api_key"):
        read_back(config)
