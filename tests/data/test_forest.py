import itertools
from collections import Counter
from pathlib import Path

import pytest
import torch
from hypothesis import given, strategies as st
from tensordict import TensorDict

from rlrun import Forest, UsageError, plot_tree


def rollout(states, actions=None, rewards=None):
    steps = len(states) - 1
    after = {"observation": torch.tensor(states[1:]), "reward": torch.tensor(rewards or [1.0] * steps)}
    action = torch.tensor(actions or [0] * steps)
    return TensorDict(observation=torch.tensor(states[:-1]), action=action, next=after, batch_size=[steps])


def tree_of(*rollouts, **options):
    forest = Forest(**options)
    for each in rollouts:
        forest.extend(each)
    return forest, forest.get_tree(rollouts[0][0])


def outline(tree):
    return [(node.depth, node.steps, node.count, node.mean_return, node.repeats) for node in tree.walk()]


def test_shared_stretches_are_one_edge_with_their_counts_and_returns():
    forest, tree = tree_of(rollout([0, 1, 2, 3]), rollout([0, 1, 2, 7, 8], [0, 0, 1, 0], [1.0, 1.0, 5.0, 2.0]))
    assert len(forest) == 5
    assert outline(tree) == [(0, 0, 2, 6, False), (2, 2, 2, 6, False), (3, 1, 1, 1, False), (4, 2, 1, 7, False)]
    assert tree.children[0].children[1].rollout["next", "observation"].tolist() == [7, 8]
    forest.extend(rollout([2, 3], rewards=[4.0]))
    assert outline(forest.get_tree(rollout([2, 3])[0]))[1] == (1, 1, 2, 2.5, False)


def test_one_action_may_lead_to_several_states():
    _, tree = tree_of(rollout([0, 1]), rollout([0, 2]), rollout([0, 2]))
    assert [child.count for child in tree.children] == [1, 2]


def test_returns_are_discounted_and_stop_at_an_episodes_end():
    rows = rollout([0, 1, 2, 3]).set(("next", "terminated"), torch.tensor([False, True, False]))
    assert tree_of(rows, gamma=0.5)[1].mean_return == 1.5
    side_by_side = torch.stack([rollout([0, 1, 2]), rollout([0, 1, 5])], 1)
    forest = Forest()
    forest.extend(side_by_side)
    assert [node.count for node in forest.get_tree(side_by_side[0, 0]).walk()] == [2, 2, 1, 1]


def test_a_cycle_is_shown_once():
    assert outline(tree_of(rollout([0, 1, 0, 1, 0]))[1])[1:] == [(2, 2, 2, 3, True)]


@given(st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=12), min_size=1, max_size=5))
def test_every_distinct_step_is_in_the_tree_once_with_its_count(paths):
    forest, tree = tree_of(*(rollout([0, *path]) for path in paths))
    counts = Counter(pair for path in paths for pair in itertools.pairwise([0, *path]))
    shown = []
    for node in list(tree.walk())[1:]:
        pairs = list(
            zip(node.rollout["observation"].tolist(), node.rollout["next", "observation"].tolist(), strict=True)
        )
        assert node.count == counts[pairs[0]]
        shown += pairs
    assert sorted(shown) == sorted(counts) and len(forest) == len(counts)


def test_very_long_and_very_deep_trees_are_built_and_drawn():
    forest, tree = tree_of(rollout(list(range(100_001))))
    assert outline(tree)[1:] == [(100_000, 100_000, 1, 100_000, False)]
    stubs = rollout(list(range(3001))).set(("next", "observation"), -1 - torch.arange(3000))
    forest.extend(stubs, "$a^$ <b>")
    tree = forest.get_tree(stubs[0])
    assert len(outline(tree)) == 6001
    plot_tree(tree, "tree.svg")
    assert "$a^$ &lt;b&gt; n=1" in Path("tree.svg").read_text() and "and more" in Path("tree.svg").read_text()


def test_bad_input_is_named():
    forest, _ = tree_of(rollout([0, 1]))
    with pytest.raises(KeyError, match="No rollout"):
        forest.get_tree(rollout([9, 1])[0])
    with pytest.raises(UsageError, match="reward"):
        forest.extend(rollout([0, 1], rewards=[float("nan")]))
    with pytest.raises(UsageError, match="no tensor under 'action'"):
        forest.extend(rollout([0, 1]).exclude("action"))
    assert len(forest) == 1
