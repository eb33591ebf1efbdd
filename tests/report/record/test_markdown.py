import re
from dataclasses import replace

from hypothesis import example, given, strategies as st
from markdown_it import MarkdownIt

from rlrun.report.record.markdown import MAX_LENGTH, escaped, markdown
from tests.support.showcase import HOSTILE, showcase

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def texts(tokens):
    return ["".join(child.content for child in token.children) for token in tokens if token.type == "inline"]


@given(st.text("ab1 _*`[]()<>&;#|~!-+=.:\\$é", min_size=1).map(lambda text: " ".join(text.split())).filter(bool))
@example("1. a")
@example("_a_ b_c &amp; <b>")
def test_any_name_renders_as_itself(name):
    tokens = GITHUB.parse(escaped(name))
    assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]
    assert [(child.type, child.content) for child in tokens[1].children] == [("text", name)]


def test_an_ordinary_name_is_left_as_it_is():
    assert escaped("ppo_cartpole v0.4 (p = 0.01).") == "ppo_cartpole v0.4 (p = 0.01)."


def test_the_verdict_is_first_and_every_case_has_its_row_whatever_its_name():
    record = showcase(HOSTILE)[-1]
    text = markdown(record)
    tokens = GITHUB.parse(text)
    assert texts(tokens)[0] == "❌ v0.10 against v0.9: fail"
    rows = [texts(tokens[i : i + 7]) for i, token in enumerate(tokens) if token.type == "tr_open"][1:]
    assert len(rows) == len(record.cases)
    assert rows[0] == [HOSTILE.replace("\x1b", "\\x1b").replace("@", "@\u200b"), "❌ failed"]
    page = GITHUB.render(text)
    assert re.search(r"<li>entropy &lt;script.* settles at -[01][.\d]*, was -[56][.\d]*</li>", page)
    assert "<script" not in page
    assert "<a " not in page


def test_a_watched_file_is_a_diff_that_its_content_cannot_close():
    (fence,) = [token for token in GITHUB.parse(markdown(showcase()[-1])) if token.type == "fence"]
    assert fence.info == "diff"
    assert fence.content.endswith("-lr: 0.001\n+lr: 0.01\n ```\n </pre>\n")


def test_a_huge_release_fits_a_pull_request_and_keeps_its_failures():
    record = showcase()[-1]
    many = {f"healthy_{i}": record.cases["ppo_cartpole"] for i in range(900)}
    text = markdown(replace(record, cases=many | record.cases))
    assert len(text) <= MAX_LENGTH
    assert "| sac_pendulum | ❌ **regressed** |" in text
    assert "Shortened" in text
