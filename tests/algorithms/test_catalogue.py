"""No algorithm ships without its config, its cases, its script and its page in the docs."""

import fnmatch
import importlib
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rlrun import algorithms
from rlrun.algorithms.base import Algorithm
from rlrun.config.compose import load_config
from rlrun.datasets.builtin import DATASETS
from rlrun.release.suite.load import find_suite, load_suite
from tests.support.program import CHECKOUT
from tests.support.training import ALGORITHMS, few_episodes, trainer

SUITES = {name: load_suite(find_suite(name)).cases for name in ("quick", "sota")}


def cases_of(algo, suite):
    return [name for name, case in SUITES[suite].items() if not case.probe and f"algo={algo}" in case.train]


def test_every_algorithm_has_a_config():
    modules = [
        importlib.import_module(f"rlrun.algorithms.{each.name}") for each in pkgutil.iter_modules(algorithms.__path__)
    ]
    classes = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    written = {
        f"{cls.__module__}.{cls.__name__}" for cls in classes if issubclass(cls, Algorithm) and hasattr(cls, "Settings")
    }
    written -= {
        f"{cls.for_discrete.__module__}.{cls.for_discrete.__name__}"
        for cls in classes
        if getattr(cls, "for_discrete", None)
    }
    assert written == {load_config([f"algo={algo}"]).algo["_target_"] for algo in ALGORITHMS}


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_an_algorithm_has_cases_a_script_that_picks_them_and_a_page_in_the_docs(algo):
    assert cases_of(algo, "quick")
    page = re.search(rf"\n\| \[`{algo}`\]\((.*?)\)", (CHECKOUT / "docs/algorithms/README.md").read_text())[1]
    headings = re.findall(r"^## (.*)", (CHECKOUT / "docs/algorithms" / page).read_text(), re.MULTILINE)
    assert {"Settings", "Metrics", "Departures", "Results"} <= set(headings)

    script, variables = CHECKOUT / f"sota_scripts/{algo}.sh", {"RLRUN": "echo", "SLURM_JOB_PARTITION": "gpu"}
    said = subprocess.check_output(["bash", script, "--seeds", "3"], env=os.environ | variables, text=True)
    pattern = re.search(r"--suite sota --only (\S+) --partition gpu --seeds 3\n", said)[1]
    assert cases_of(algo, "sota") == fnmatch.filter(SUITES["sota"], pattern) != []


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("tqc_hopper", {"dropped_quantiles": 5}),
        ("tqc_walker2d", {"dropped_quantiles": 2}),
        ("redq_hopper", {"target_entropy": -1, "frames": 125_000}),
        ("redq_halfcheetah", {"target_entropy": -3, "frames": 400_000}),
        ("a2c_halfcheetah", {"rollouts": 200_000}),
        ("ppo_brax_ant", {"clip": 0.3, "anneal_lr": False}),
        ("ppo_brax_inverted_pendulum", {"clip": 0.3, "anneal_lr": False}),
    ],
)
def test_a_sota_case_has_the_settings_of_its_source(name, published):
    config = load_config(SUITES["sota"][name].train)
    rollouts = config.budget / config.env.num_envs / config.algo["rollout_steps"]
    assert published.items() <= (config.algo | {"frames": config.budget, "rollouts": rollouts}).items()


def test_a_script_plans_its_own_cases_and_no_others():
    variables = os.environ | {"RLRUN": str(Path(sys.executable).with_name("rlrun"))}
    plan = subprocess.check_output(["bash", CHECKOUT / "sota_scripts/sac.sh", "--dry-run"], env=variables, text=True)
    assert "4 cases, 20 runs" in plan and "sac_hopper" in plan


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) if name == "ppo_brax_ant" else name for name in SUITES["sota"]]
)
def test_a_sota_case_starts_and_learns_from_some_steps(name):
    overrides = SUITES["sota"][name].train
    config = load_config(overrides)
    if config.dataset.id:
        assert config.dataset.id in DATASETS
        overrides = [*overrides, f"dataset.id={few_episodes(config.env.id)}"]
    algo = config.algo
    fewer = {"rollout_steps": 4, "batch_size": 8, "gradient_steps": 2, "warmup_frames": 0, "buffer_size": 100}
    fewer |= {"simulations": 5, "sequence_steps": 2, "burn_in": 1}
    overrides = [*overrides, "train.pretrain_updates=2"] if config.pretrains else overrides
    run = trainer(
        [*overrides, "env.num_envs=2", *(f"algo.{key}={value}" for key, value in fewer.items() if key in algo)]
    )
    before = run.agent.fingerprint()
    with run.env:
        run.step()
    assert run.global_step == (0 if config.pretrains else 1 if config.offline else 8)
    assert run.agent.fingerprint() != before


def test_each_floor_of_sota_is_marked_as_met_or_untried():
    floors = re.findall(r"^[^#\n]*\bfloor: .*", find_suite("sota").read_text(), re.MULTILINE)
    assert floors and [line for line in floors if not re.search(r"# (met|met early|untried)(;|$)", line)] == []
