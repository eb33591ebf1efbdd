"""Each setting of each algorithm has a line of help, which `make docs` copies into the algorithm's page."""

import dataclasses

import pytest

from docs.generate import help_lines
from rlrun.algorithms.loading import checked_settings
from rlrun.config.compose import load_config
from tests.support.training import ALGORITHMS


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_each_setting_has_a_line_of_help(algo):
    cls = type(checked_settings(load_config([f"algo={algo}"]))[1])
    assert help_lines(cls).keys() == {field.name for field in dataclasses.fields(cls)}
