"""Draw trees of rollouts: steps run to the right, and each branch has a line of its own."""

import heapq
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.data.tree import Tree
from rlrun.report.figures import COLOURS, figure

MAX_LINES = 80
_SHARED = "#777777"
_LINEAR_STEPS = 10  # the axis is logarithmic beyond, since policies mostly diverge early


def _returns_text(node: Tree) -> str:
    parts = [(f"{label} ", each.count, each.mean_return) for label, each in node.by_label.items()]
    return ";  ".join(
        f"{name}n={count}, return {mean:.5g}" for name, count, mean in parts or [("", node.count, node.mean_return)]
    )


def _shown(tree: Tree, lines: int) -> dict[Tree, list[Tree]]:
    """The children to draw of each node: the most visited first, until there are that many ends."""
    order = itertools.count()
    shown: dict[Tree, list[Tree]] = {}
    waiting, ends = [(0, next(order), tree)], 1
    while waiting:
        node = heapq.heappop(waiting)[2]
        kept = sorted(node.children, key=lambda child: -child.count)[: lines - ends + 1 if ends < lines else 0]
        shown[node] = [child for child in node.children if child in kept]
        ends += max(0, len(kept) - 1)
        for child in kept:
            heapq.heappush(waiting, (-child.count, next(order), child))
    return shown


def _heights(tree: Tree, shown: Mapping[Tree, list[Tree]], first: float) -> dict[Tree, float]:
    nodes, waiting = [], [tree]
    while waiting:
        nodes.append(node := waiting.pop())
        waiting += reversed(shown[node])
    heights = {node: first + line for line, node in enumerate(node for node in nodes if not shown[node])}
    for node in reversed(nodes):
        if children := shown[node]:
            heights[node] = (heights[children[0]] + heights[children[-1]]) / 2
    return heights


def plot_tree(trees: Tree | Mapping[str, Tree], path: Path | str, title: str = "") -> None:
    """Write one tree, or several by name, as .svg, .png or .pdf. A large one loses its least visited branches."""
    named = {"": trees} if isinstance(trees, Tree) else trees
    labels = dict.fromkeys(label for tree in named.values() for node in tree.walk() for label in node.by_label)
    colours = dict(zip(labels, itertools.cycle(COLOURS)))
    layouts, bottom = [], 0.0
    for tree in named.values():
        shown = _shown(tree, max(2, len(labels), MAX_LINES // len(named)))
        layouts.append((shown, heights := _heights(tree, shown, bottom)))
        bottom = max(heights.values()) + 1.6
    deepest = max(1, *(node.depth for shown, _ in layouts for node in shown))

    with figure(Path(path), 8, 1 + 0.3 * bottom) as drawing:
        axes = drawing.add_subplot()
        for shown, heights in layouts:
            for node in shown:
                _draw(axes, node, shown[node], heights, colours)
        axes.set_yticks(
            [heights[tree] for tree, (_, heights) in zip(named.values(), layouts, strict=True)], list(named)
        )
        _finish(axes, deepest, bottom, title, colours)


def _colour(node: Tree, colours: Mapping[str, str]) -> str:
    return colours[next(iter(node.by_label))] if len(node.by_label) == 1 else _SHARED


def _draw(
    axes: Any, node: Tree, children: Sequence[Tree], heights: Mapping[Tree, float], colours: Mapping[str, str]
) -> None:
    x, y = node.depth, heights[node]
    for child in children:
        width = 1.2 + min(3.0, 0.8 * (child.count - 1) ** 0.5)
        axes.plot(
            [x, x, child.depth],
            [y, heights[child], heights[child]],
            color=_colour(child, colours),
            linewidth=width,
            clip_on=False,
        )
    if len(children) > 1:
        axes.plot(x, y, "o", color="black", markersize=4, zorder=3, clip_on=False)
        text = f"step {x}, n={sum(child.count for child in node.children)}"
        axes.annotate(text, (x, y), (5, 0), textcoords="offset points", va="center", fontsize=7.5)
    if not children:
        more = ", and on as above" * node.repeats + ", and more" * bool(node.children)
        axes.plot(x, y, "|", color=_colour(node, colours), clip_on=False)
        axes.axhline(y, color="#dddddd", linewidth=0.5, linestyle=":", zorder=0)
        text = f"{_returns_text(node)} ({x:,} steps{more})"
        axes.text(1.02, y, text, transform=axes.get_yaxis_transform(), va="center", color=_colour(node, colours))


def _finish(axes: Any, deepest: int, bottom: float, title: str, colours: Mapping[str, str]) -> None:
    if deepest > 3 * _LINEAR_STEPS:
        axes.set_xscale("symlog", linthresh=_LINEAR_STEPS)
        ticks = [tick for power in range(1, 9) for size in (1, 2, 5) if (tick := size * 10**power) <= deepest]
        ticks = [0, 5, *(ticks if len(ticks) < 10 else ticks[::3])]
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    else:
        axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set(xlim=(-min(0.3, deepest / 50), deepest), ylim=(bottom - 0.8, -0.8), xlabel="step")
    axes.set_title(title, loc="left")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    if colours:
        keys = [*colours.items(), *[("together", _SHARED)] * (len(colours) > 1)]
        lines = [axes.plot([], [], color=colour)[0] for _, colour in keys]
        names = [name for name, _ in keys]
        axes.legend(lines, names, loc="lower left", bbox_to_anchor=(1.01, 1), ncols=3, frameon=False, borderpad=0)


def divergence_summary(trees: Mapping[str, Tree], labels: Sequence[str]) -> list[dict[str, Any]]:
    """For each tree: the first step at which one run goes where another does not, and each run's mean return."""
    summary = []
    for name, tree in trees.items():
        forks = [it.depth for it in tree.walk() if any(len(child.by_label) < len(labels) for child in it.children)]
        returns = {label: tree.by_label[label].mean_return for label in tree.by_label}
        summary.append({"start": name, "parts_at": min(forks, default=None), "returns": returns})
    return summary
