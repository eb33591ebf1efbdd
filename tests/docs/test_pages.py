"""What holds for every page of the manual."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from rlrun.cli.app import build_app
from tests.support.docs import DOCS, PAGES, blocks, prose
from tests.support.program import CHECKOUT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))


def links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    found = [link for link in re.findall(r'(?:\]\(|src=")([^)"\s]+)', text) if "://" not in link]
    parts = [link.partition("#") for link in found]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    assert [(str(to), at) for to, at in links(page) if not to.exists() or (at and at not in anchors(to))] == []


def test_each_page_and_picture_is_two_clicks_from_the_readme():
    near = {to for to, _ in links(PAGES[0])}
    near |= {to for page in near if page.suffix == ".md" for to, _ in links(page)}
    assert [path for path in DOCS.rglob("*") if path.suffix in (".md", ".png", ".gif") and path not in near] == []


def test_the_pages_that_code_and_configs_name_exist():
    folders = [CHECKOUT / name for name in ("rlrun", "configs", "measurements", "examples", "slurm", "sota_scripts")]
    files = [path for folder in folders for path in folder.rglob("*") if path.suffix in (".py", ".yaml", ".jinja")]
    named = {page for path in files for page in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert named and [page for page in named if not Path(CHECKOUT, page).exists()] == []


@each_page
def test_each_command_and_option_that_a_page_shows_exists(page):
    root = typer.main.get_command(build_app())
    lines = "\n".join(blocks(page, "sh") + blocks(page, "bash")).splitlines()
    lines += re.findall(r"`(rlrun [^`]+)`", prose(page))
    for line in (line for line in lines if line.startswith("rlrun ") and not line.endswith("exits 2")):
        words, command = shlex.split(re.split(r" -- | \| |\\$", line)[0], comments=True)[1:], root
        while words and hasattr(command, "commands") and re.fullmatch(r"[a-z][\w-]*", words[0]):
            command = command.get_command(None, words.pop(0))
            assert command, line
        known = {"--help", *(name for it in (*command.params, *root.params) for name in it.opts + it.secondary_opts)}
        assert {word.split("=")[0] for word in words if word.startswith("-")} <= known, line
