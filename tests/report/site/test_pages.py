import html
import re
import shutil
import subprocess

import pytest

from rlrun.errors import UsageError
from rlrun.release.record.model import Conditions
from rlrun.release.record.store import Store
from rlrun.report.record.markdown import markdown
from rlrun.report.site.pages import write_site
from rlrun.report.site.project import Project, project_at
from tests.support.program import rlrun
from tests.support.releases import World, crash, noisy, with_case, with_trials
from tests.support.showcase import HOSTILE, showcase, write_clips


def test_the_command_reports_from_the_records_alone_and_again_with_videos(tmp_path):
    assert "has no record" in rlrun("report", expect=2).stderr
    for record in showcase(HOSTILE):
        Store(tmp_path / "releases").save(record, markdown)
    index = tmp_path / "runs/report/index.html"
    assert rlrun("report").stdout == f"{index}\n"
    page = index.read_text()
    assert f"<title>{tmp_path.name} v0.10 against v0.9: fail</title>" in page
    assert ('class="band old"' in page, "<video" in page, "not on this machine" in page) == (True, False, True)

    assert 'aria-label="entropy &lt;script&gt;' in page and "share of the log" in page and "<script" not in page

    write_clips(tmp_path / "runs", showcase())
    rlrun("report", "--out", "my site")
    shutil.rmtree(tmp_path / "runs")
    for page in (tmp_path / "my site").glob("*.html"):
        addresses = set(re.findall(r'(?:href|src)="(?!#|data:)([^"]*)"', page.read_text()))
        assert all((page.parent / address).is_file() for address in addresses)
        assert any(address.endswith(".mp4") for address in addresses)


@pytest.mark.parametrize("video", ["../private.mp4", "{tmp}/private.mp4", "notes.txt"])
def test_a_record_cannot_pull_other_files_into_the_site(tmp_path, video):
    (tmp_path / "runs").mkdir()
    for name in ("private.mp4", "runs/notes.txt"):
        (tmp_path / name).write_text("private")
    record = with_trials(showcase()[0], "sac_ant", videos=[video.format(tmp=tmp_path)])
    write_site([record], tmp_path / "site", tmp_path / "runs")
    assert not (tmp_path / "site/videos").exists()


def test_only_its_own_pages_are_replaced_or_removed(tmp_path):
    write_site(showcase(), tmp_path, tmp_path)
    (tmp_path / "release-notes.html").write_text("mine")
    write_site(showcase()[:1], tmp_path, tmp_path)
    assert sorted(path.name for path in tmp_path.glob("*.html")) == [
        "index.html",
        "release-notes.html",
        "release-v0.8.html",
    ]
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UsageError, match="not an rlrun report"):
        write_site(showcase(), tmp_path, tmp_path)
    with pytest.raises(UsageError, match="Cannot write"):
        write_site(showcase(), tmp_path / "index.html", tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"


def test_a_baseline_that_was_checked_again_does_not_lend_its_new_curves(tmp_path):
    old, new = showcase()[1:]
    for name in old.cases:
        old = with_trials(old, name, score=1.0)
    new = with_case(new, "sac_pendulum", shifts=[])  # whose plots come from the new record itself
    page = write_site([old, new], tmp_path, tmp_path).read_text()
    assert 'class="curve old"' not in page
    assert "no longer here" in page


@pytest.mark.parametrize("score", [crash, noisy(0, 0), noisy(-1e30, 0)])
def test_one_seed_without_a_curve_or_a_score_still_makes_a_page(tmp_path, score):
    world = World(v1={"a": score}, v2={"a": score})
    page = write_site([world.check("v1", None, seeds=1), world.check(seeds=1)], tmp_path, tmp_path).read_text()
    assert "No curve was recorded" in page
    assert not re.search(r"\b(nan|None|inf)\b", page)


def test_a_page_names_the_project_the_command_the_metric_and_each_crash(tmp_path):
    conditions = Conditions(
        task={"score.file": "log.csv", "score.key": "reward", "score.last": 3},
        settings={"suite.command": ["python", "fit it.py", "{seed}"]},
    )
    record = with_case(showcase()[-1], "ppo_reacher", conditions=conditions)
    page = write_site([record], tmp_path, tmp_path, Project("agents", "https://example.invalid/lab/agents")).read_text()
    text = html.unescape(page)
    assert "<title>agents v0.10" in text and "python 'fit it.py' {seed}" in text
    assert "reward in log.csv, the mean of the last 3 values" in text
    assert 'class="cause">ZeroDivisionError.' in text
    assert f'<a href="https://example.invalid/lab/agents/commit/{"a" * 40}"' in text


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("https://me:secret@example.invalid/lab/agents.git", "https://example.invalid/lab/agents"),
        ("git@example.invalid:lab/agents.git", "https://example.invalid/lab/agents"),
        ("ssh://git@example.invalid:2222/lab/agents/", "https://example.invalid/lab/agents"),
        ("/srv/git/agents.git", None),
        ("javascript:alert(1)", None),
    ],
)
def test_commits_link_to_the_remotes_web_page(tmp_path, remote, address):
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "remote", "add", "origin", remote], check=True)
    assert project_at(tmp_path) == Project("agents" if address else tmp_path.name, address)
