import re

import pytest

from rlrun.config.compose import load_config
from rlrun.errors import UsageError
from rlrun.host import CPU
from rlrun.native import compiler
from rlrun.training.setup.compile import repays_compiling
from tests.support.training import interrupt, small, train, trainer


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    compiler.compiler_version.cache_clear()
    yield
    compiler.compiler_version.cache_clear()


def test_without_a_compiler_auto_runs_eagerly_and_true_is_refused(no_compiler, caplog):
    long = small("ppo", "train.frames=1e8", "compile=auto")
    interrupt(long, 48)
    assert interrupt(long, 96).manifest().config["compile"] is False
    assert caplog.text.count("no C++ compiler") == 1
    with pytest.raises(UsageError, match=r"no C\+\+ compiler"):
        train(small("ppo", "compile=true"), "other")


def test_on_a_torch_that_the_compiler_trips_over_auto_runs_eagerly_and_says_so(compiler, monkeypatch, caplog):
    monkeypatch.setattr("rlrun.nn.compile.cpu.generate", lambda *_: {}["alpha"])
    assert interrupt(small("ppo", "train.frames=1e8", "compile=auto"), 48).manifest().config["compile"] is False
    assert re.search(r"Running eagerly.* with torch \d.*KeyError: 'alpha'", caplog.text)


@pytest.mark.parametrize(("overrides", "compiles"), [(["train.frames=5000"], False), (["algo=ppo"], True)])
def test_auto_compiles_only_long_runs(overrides, compiles):
    assert repays_compiling(load_config(overrides), trainer(overrides), CPU) is compiles
