"""The recorder's files, read back and compared."""

import importlib.util
import itertools
import json
import multiprocessing
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import rlrun.diff
from rlrun.diff.compare import Rule, first_difference, kinks
from rlrun.diff.distance import error
from rlrun.diff.recording import ACTION, GRADIENT, OBSERVATION, OPTIMISER_STEP, REWARD, WEIGHTS, Limits, read_recording

SEEDED = object()  # in place of a stage: the observation of a reset with a seed
BEYOND_ROUNDING = Rule(beyond_rounding=True)
LARGE = np.random.default_rng(0).normal(size=5000)


@pytest.fixture
def recorded(monkeypatch, tmp_path):
    def recorded(events):
        """Each is the name of a stream, a stage, a value and perhaps a loss. `worker/env` is in another process."""
        folder, owners = Path(tempfile.mkdtemp(dir=tmp_path)), {}
        (folder / "settings.json").write_text(json.dumps({}))
        monkeypatch.setenv("RLRUN_DIFF", str(folder))
        file = Path(rlrun.diff.__file__).parent / "injected" / "rlrun_events.py"
        spec = importlib.util.spec_from_file_location("recorder", file)
        spec.loader.exec_module(recorder := importlib.util.module_from_spec(spec))
        for name, stage, value, *loss in events:
            monkeypatch.setattr(multiprocessing.current_process(), "name", name.rpartition("/")[0])
            if stage is SEEDED:
                recorder.open_stream(owners.setdefault(name, SimpleNamespace()), OBSERVATION, value)
            elif name in owners:
                recorder.record(owners[name]._rlrun_stream, stage, value, stage == ACTION, *loss)
            else:
                recorder.open_stream(owners.setdefault(name, SimpleNamespace()), stage, value)
        return read_recording(folder)

    return recorded


def episode(name, first, *actions):
    return [(name, SEEDED, first), *((name, ACTION, action) for action in actions)]


def training(*gradients, losses=None):
    pairs = zip(gradients, losses or [0] * len(gradients), strict=True)
    updates = ([("adam", GRADIENT, *it), ("adam", OPTIMISER_STEP, 1.0)] for it in pairs)
    return [("adam", WEIGHTS, 1.0), *itertools.chain(*updates)]


def test_shapes_types_and_the_order_of_keys_make_no_difference(recorded):
    old = episode("env", {"a": np.ones((2, 1), np.float32), "b": "text"}, 1, -0.0)
    new = episode("env", {"b": "text", "a": (1, 1)}, np.array([1]), 0.0)
    assert first_difference(recorded(old), recorded(new), Rule(), (True, True)) is None


def test_parts_may_be_renamed_reordered_or_joined_and_an_end_may_not_be_swapped(recorded):
    a, b = LARGE[:10], LARGE[10:20]
    old = [*episode("env", {"a": 1, "b": (2, 3)}, 0), *training([a, b], [a, b])]
    new = [*episode("env", {"z": 1, "b": (2, 3)}, 0), *training([b, a], [LARGE[:20]])]
    assert first_difference(recorded(old), recorded(new), Rule(), (True, True)) is None
    old, new = (recorded([*episode("env", 0), ("env", REWARD, (1, it, not it))]) for it in (True, False))
    assert first_difference(old, new, Rule()).position == 1


def test_streams_find_their_partners_in_any_order_and_an_unused_one_is_ignored(recorded):
    first, second = episode("first", 0.1, 1, 2), episode("second", 0.2, 3, 4)
    new = recorded([*episode("only reset", 0.3), *episode("first", 0.1), *second, *first])
    assert first_difference(recorded(first + second), new, Rule(), (True, True)) is None


def test_an_episode_that_one_run_has_only_begun_is_no_difference_until_that_run_goes_on_without_it(recorded):
    begun, more = [*episode("env", 0.1, 1), *episode("env", 0.2), *training(1, 2, 3)], training(4, 5)[1:]
    ahead = recorded([*begun, ("env", ACTION, 2)])
    assert first_difference(ahead, recorded(begun), Rule()) is None
    assert first_difference(recorded(begun), ahead, Rule()) is None
    assert first_difference(ahead, recorded(begun + more), Rule()).new is None


def test_an_environment_that_is_seeded_again_is_like_a_new_one(recorded):
    kept, anew = (recorded([*episode("env", 0.1, 1), *episode(it, 0.2, 2)]) for it in ("env", "another"))
    assert first_difference(kept, anew, Rule(), (True, True)) is None


def test_a_seed_where_there_was_none_is_a_difference_before_either_run_ends(recorded):
    old, new = (
        recorded([*episode("env", 0.1, 1), ("env", it, 0.1), ("env", ACTION, 1)]) for it in (OBSERVATION, SEEDED)
    )
    assert first_difference(old, new, Rule()).position == 2


@pytest.mark.parametrize("later", [0.1, 0.2])
def test_workers_that_are_ahead_in_turn_are_not_compared_with_each_other(recorded, later):
    both = [*episode("a/env", 0.1, 1), *episode("b/env", 0.1, 2)]
    old, new = (recorded([*both, *episode(name, later, action)]) for name, action in [("a/env", 3), ("b/env", 4)])
    assert first_difference(old, new, Rule()) is None


def test_the_earliest_difference_of_all_streams_is_the_first(recorded):
    old, new = (recorded([*training(1.0, it), *episode("env", 0, it)]) for it in (1.0, 2.0))
    found = first_difference(old, new, Rule())
    assert (old[found.old].stage, found.place, new[found.new].values.tolist()) == (GRADIENT, 3, [2.0])


def test_a_shorter_run_differs_only_if_it_ended_or_went_on_without_the_event(recorded):
    long, short = recorded(episode("env", 0, 1, 1)), recorded(episode("env", 0, 1))
    assert first_difference(long, short, Rule()) is None
    assert first_difference(long, short, Rule(), (False, True)).new is None
    evaluating = recorded([*episode("evaluation", 0, 1), *training(1, 2, 3)])
    assert first_difference(recorded(training(1, 2, 3)), evaluating, Rule()).old is None


@pytest.mark.parametrize("change", [LARGE * 1e-6, np.eye(1, 5000, 1234)[0] * 5, -2 * LARGE])
def test_the_error_of_a_large_array_is_known_from_its_sketch(recorded, change):
    old, new = (recorded(training(it))[1] for it in (LARGE, LARGE + change))
    assert error(old, new) == pytest.approx(np.linalg.norm(change) / np.linalg.norm(LARGE), rel=0.5)


@pytest.mark.parametrize(
    ("factors", "update"),
    [
        ([1 + 1e-6] * 8, None),
        ([1, 1.01, 1, 1.01, 1.01, 1, 1, 1], None),  # kinks
        ([1, 1, *[1.001] * 6], 3),
        ([1, 1.5, 1, 1, 1, 1, 1, 1], 2),
        ([1, 1, 1, np.nan, 1, 1, 1, 1], 4),
    ],
)
def test_a_gradient_is_beyond_rounding_if_its_error_is_large_or_lasts(recorded, factors, update):
    old, new = (recorded(training(*(LARGE * it for it in each))) for each in ([1] * 8, factors))
    found = first_difference(old, new, BEYOND_ROUNDING)
    assert (found and old.updates_at[found.old] + 1) == update


@pytest.mark.parametrize(
    ("losses", "update"),
    [([5] * 8, None), ([7] * 8, None), ([5.001, 4.999] * 4, None), ([5, 5, 5, 5, 5, 5.001, 5, 5], 6)],
    ids=["the same", "a constant more", "badly rounded", "it jumps"],
)
def test_a_lone_error_is_no_kink_if_the_loss_jumps_with_it(recorded, losses, update):
    old = recorded(training(*[LARGE] * 8, losses=[5] * 8))
    new = recorded(training(*[LARGE] * 5, LARGE * 1.002, LARGE, LARGE, losses=losses))
    found = first_difference(old, new, BEYOND_ROUNDING)
    assert (found and old.updates_at[found.old] + 1) == update
    assert kinks(old, new) == [pytest.approx(0.002, rel=0.5)]


def test_a_large_tensor_or_element_hides_no_error_of_a_small_one(recorded):
    actor, critic, nothing = LARGE[:50], 100 * LARGE[50:100], 1e-7 * LARGE[100:150]
    old = recorded(training(*[[actor, critic, nothing]] * 4))
    rounded, wrong = (recorded(training(*[[-nothing, critic, actor * it]] * 4)) for it in (1 + 1e-6, 1.001))
    assert first_difference(old, rounded, BEYOND_ROUNDING) is None
    assert first_difference(old, wrong, BEYOND_ROUNDING).position == 1
    old, new = (recorded(episode("env", (1e6, it), 0)) for it in (1, 2))
    assert first_difference(old, new, BEYOND_ROUNDING).position == 0


def test_one_tensor_may_round_worse_than_the_whole(recorded):
    bias, weights = LARGE[:50], 100 * LARGE[50:100]
    old, small, large = (
        recorded(training(*[[bias * a, weights * b]] * 4)) for a, b in ((1, 1), (1.0002, 1), (1, 1.0002))
    )
    assert first_difference(old, small, BEYOND_ROUNDING) is None
    assert first_difference(old, large, BEYOND_ROUNDING).position == 1


def test_a_recording_is_cut_at_its_limits(recorded):
    whole = recorded([*episode("env", 0, 1, 1, 1), *training(1, 2, 3)])
    assert [(it.steps, it.updates) for it in map(whole.until, (Limits(2, 9), Limits(9, 2)))] == [(3, 2), (2, 0)]
