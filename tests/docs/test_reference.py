"""The reference pages say what the code does."""

import re
import shlex
from pathlib import Path

import pytest

from docs import generate
from rlrun.algorithms.loading import checked_settings
from rlrun.config.compose import load_config
from rlrun.runs.metrics import read_rows
from tests.support.docs import DOCS, blocks
from tests.support.training import ALGORITHMS, DOORS, small, train, trainer

OWN_PAGES = sorted((DOCS / "algorithms").glob("*.md"))
OWN_PAGES += [DOCS / f"reference/{name}.md" for name in ("metrics", "other-libraries", "settings")]
# Each of these algorithms is another class with discrete actions, and logs all but these metrics.
DISCRETE_LACKS = {
    "cql env=cartpole": {"loss/policy", "loss/alpha", "algo/alpha", "algo/entropy"},
    "masac env.kwargs.continuous=false": set(),
}


def page_name(page):
    return str(page.relative_to(DOCS))


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def rows(page, heading="# "):
    """The rows of the tables under a heading, each by its columns' names."""
    text = f"\n{(DOCS / page).read_text()}".split(f"\n{heading}", 1)[1]
    text = text.split("\n## ")[0] if heading.startswith("## ") else text
    found = []
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        header, _, *body = ([cell.strip() for cell in re.split(r"(?<!\\)\|", it)[1:-1]] for it in table.splitlines())
        found += [dict(zip(header, cells, strict=True)) for cells in body]
    return found


def column(found, name):
    return {word for row in found for word in quoted(row.get(name, ""))}


def page_of(algo):
    link = next(row["Algorithm"] for row in rows("algorithms/README.md") if f"[`{algo}`]" in row.get("Algorithm", ""))
    return Path("algorithms", re.search(r"\((.*)\)", link)[1])


def metrics_on_page(algo):
    found = rows(page_of(algo), "## Metrics\n")
    return column(
        [it for it in found if it.get("Logged by", "All") == "All" or f"`{algo}`" in it["Logged by"]], "Metric"
    )


@pytest.mark.parametrize("page", generate.pages(), ids=page_name)
def test_generated_blocks_are_fresh(page):
    text = page.read_text()
    assert text == generate.refreshed(text), f"docs/{page_name(page)} is stale. Run `make docs`, and commit the result."


def test_the_settings_page_has_every_key_with_its_default():
    found = rows("reference/settings.md", "## Keys\n")
    defaults = {"Default": generate.run_defaults(), "Default on Slurm": generate.run_defaults("launcher=slurm")}
    assert sorted(row["Key"].strip("`") for row in found) == sorted(defaults["Default"])
    for row in found:
        key, shown = row["Key"].strip("`"), {name: row[name] for name in defaults if name in row}
        assert shown and row["Meaning"]
        assert shown == {name: f"`{generate.as_typed(defaults[name][key])}`" for name in shown}, key


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_an_algorithms_page_has_its_settings(algo):
    named = re.findall(r"<!-- generated: (?:settings|variants) (.*) -->", (DOCS / page_of(algo)).read_text())
    assert algo in [word.partition(":")[0] for word in " ".join(named).split()]


@pytest.mark.parametrize("case", [*ALGORITHMS, *DISCRETE_LACKS])
def test_an_algorithms_page_has_the_metrics_that_it_logs_and_no_others(case):
    run = trainer(small(*case.split()))
    with run.env:
        logged = {name for part in run.learner.parts for name in part.names}
    assert logged == metrics_on_page(case.split()[0]) - DISCRETE_LACKS.get(case, set())


def test_the_metrics_page_has_every_metric_and_no_other():
    runs = [train(small("ppo", DOORS, "train.frames=48"), "online"), train(small("bc", "train.updates=2"), "offline")]
    logged = {name for run in runs for row in read_rows(run.metrics_file) for name in row}
    logged |= {name for algo in ALGORITHMS for name in metrics_on_page(algo)}  # the test above holds these to the code
    assert column(rows("reference/metrics.md"), "Metric") == logged


def test_other_libraries_metrics_are_matched_with_ours():
    ours = column(rows("reference/other-libraries.md", "## Metrics\n"), "rlrun")
    assert ours and ours <= column(rows("reference/metrics.md"), "Metric")


@pytest.mark.parametrize("page", OWN_PAGES, ids=page_name)
def test_each_key_that_a_page_names_exists(page):
    keys = {key for algo in ALGORITHMS for key in generate.own_settings(algo)} | {"algo.name", "algo._target_"}
    named = set(re.findall(r"[` ]((?:algo|env|train|eval|video|dataset|logger|launcher)\.\w+)", page.read_text()))
    assert named and named <= keys | generate.run_defaults().keys()


@pytest.mark.parametrize("page", OWN_PAGES, ids=page_name)
def test_each_run_that_a_page_shows_has_a_valid_config(page):
    script = "\n".join(blocks(page, "sh") + blocks(page, "bash")).replace("\\\n", "")
    lines = [*re.findall(r"^rlrun train (.*)", script, re.MULTILINE), *column(rows(page), "Overrides")]
    assert lines
    for line in lines:
        checked_settings(load_config([word for word in shlex.split(line, comments=True) if "=" in word]))
