"""Each setting of each algorithm has a line of help, and docs/algorithms/README.md shows it."""

import dataclasses
import typing

import pytest

from rlrun.algorithms.loading import checked_settings
from rlrun.algorithms.settings import AlgorithmSettings, OnPolicySettings, ReplaySettings
from rlrun.config.compose import load_config
from tests.support.program import CHECKOUT
from tests.support.training import ALGORITHMS

FAMILIES = {"All": AlgorithmSettings, "On-policy": OnPolicySettings, "Replay": ReplaySettings}


def settings_class(algo):
    return type(checked_settings(load_config([f"algo={algo}"]))[1])


def help_lines(cls):
    """Each setting that has help, with its text."""
    hints = typing.get_type_hints(cls, include_extras=True)
    notes = ((name, note) for name, hint in hints.items() for note in getattr(hint, "__metadata__", ()))
    return {name: note for name, note in notes if isinstance(note, str) and note}


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_each_setting_has_a_line_of_help(algo):
    cls = settings_class(algo)
    assert help_lines(cls).keys() == {field.name for field in dataclasses.fields(cls)}


def test_the_page_has_a_row_for_each_line_of_help_and_no_other():
    shared, own = {}, {}
    for family, cls in FAMILIES.items():
        for line in help_lines(cls).items():
            shared.setdefault(line, [family])
    for algo in ALGORITHMS:
        for line in help_lines(settings_class(algo)).items() - shared.keys():
            own.setdefault(line, []).append(algo)
    rows = [
        f"| `{key}` | {', '.join(algos)} | {text} |" for (key, text), algos in [*shared.items(), *sorted(own.items())]
    ]

    section = (CHECKOUT / "docs/algorithms/README.md").read_text().split("\n## Settings\n")[1].split("\n## ")[0]
    assert [line for line in section.splitlines() if line.startswith("| `")] == rows
