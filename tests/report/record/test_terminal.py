import io
import re
from pathlib import Path

import pytest
from rich.console import Console

from rlrun.release.record.model import Record
from rlrun.report.record.markdown import markdown
from rlrun.report.record.terminal import show_record
from rlrun.report.site.pages import write_site
from tests.support.releases import World, at_first, noisy
from tests.support.showcase import HOSTILE, showcase


def shown(record, encoding="utf-8", **options):
    raw = io.BytesIO()
    stream = io.TextIOWrapper(raw, encoding=encoding)
    show_record(record, Console(file=stream, soft_wrap=True, **{"force_terminal": False} | options))
    stream.flush()
    return raw.getvalue().decode(encoding)


def row(text, case):
    return re.split(r"  +", next(line for line in text.splitlines() if line.startswith(f"{case}  ")).strip())


def test_score_and_time_stand_beside_the_previous_release():
    world = World(v1={"a": at_first([98, 100, 102], None)}, v2={"a": at_first([100, 101, 102], None)})
    world.seconds = lambda request, _: {"v1": 20.0, "v2": 20.5}[request.revision.tag]
    text = shown(world.check(seeds=3))
    assert row(text, "Case")[3:] == ["v1", "v2", "Change", "At worst", "Time v1", "Time v2", "Time verdict"]
    # A fall of -1, with a standard error of 1.29 and t(0.95, 2) = 2.92. Winsorising the 102 gains under 0.05.
    assert row(text, "a") == ["a", "pass", "3", "100 ± 2", "101 ± 1", "+1.0%", "-2.8%", "20.0 s", "20.5 s", "same"]
    assert text.splitlines()[-1] == "v2: pass (1 case: 1 pass)"
    assert "\nAt worst: the worst change" in text and "fresh ones" not in text


def test_a_confirmed_drop_shows_the_fresh_seeds_that_decided_it():
    text = shown(World(v1={"a": noisy(101, 0.01)}, v2={"a": at_first([10] * 5, noisy(50.5, 0.01))}).check())
    assert row(text, "a")[:6] == ["a", "regressed", "5+10", "101 ± 0", "50.5 ± 0.0", "-50.0%"]
    assert "\nSeeds 5+10: 5 ran first, and 10 fresh ones were added" in text


def test_failures_come_first_with_their_cause_and_what_changed():
    text = shown(showcase()[-1])
    names = [line.split()[0] for line in text.splitlines()[5:9]]
    assert names == ["ppo_reacher", "sac_pendulum", "dqn_acrobot", "their_td3"]
    assert "ZeroDivisionError" in text
    assert "dqn_acrobot: pass, slower" in text
    assert "setting algo.gamma: 0.99 -> 0.9" in text.partition("sac_pendulum: regressed")[2].partition("\n\n")[0]
    assert "    -lr: 0.001\n    +lr: 0.01\n" in text
    assert text.count("package torch: 2.13.0 -> 2.14.1") == 1  # it changed for every case
    assert "aaaaaaa Lower the discount" in text


def test_a_first_release_has_no_empty_columns():
    assert row(shown(showcase()[0]), "Case") == ["Case", "Verdict", "Seeds", "v0.8", "Time v0.8"]


def test_a_narrow_terminal_keeps_every_figure_whole():
    record = showcase()[-1]
    narrow = shown(record, force_terminal=True, color_system=None, width=80)
    assert max(len(line.rstrip()) for line in narrow.splitlines()[:-1]) <= 80
    for name in record.cases:
        assert all(cell in narrow for cell in row(shown(record), name))


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_a_name_cannot_steer_the_terminal(encoding):
    text = shown(showcase("[bold]x[/] " + HOSTILE)[-1], encoding)
    assert "\x1b" not in text
    assert "[bold]x[/] <script>alert(1)</script>" in text


def test_columns_line_up_where_a_name_is_escaped():
    text = shown(World(v1={"é": noisy(100), "e": noisy(100)}).check("v1", None), "ascii")
    escaped, plain = (line for line in text.splitlines() if "| new" in line)
    assert escaped.startswith("\\xe9") and escaped.index("new") == plain.index("new")


def test_a_partial_record_says_so():
    assert "partial. Not checked on this code: b" in shown(Record(tag="v1", partial=True, unchecked=["b"]))
    assert "g, h and 2 more." in shown(Record(tag="v1", partial=True, unchecked=list("abcdefghij")))


def test_unsettled_cases_are_in_the_headline_which_is_then_not_green():
    cases = {"a": noisy(100), "b": noisy(500, 0)}
    record = World(v1=cases, v2=cases).check(max_confirm_seeds=4)
    last = shown(record, force_terminal=True, color_system="standard", no_color=False, width=200).splitlines()[-1]
    assert last.startswith("v2: \x1b[33mpass, with 1 case unsettled\x1b[0m")
    assert markdown(record).startswith("## ⚠️ v2 against v1: pass, with 1 case unsettled\n")
    page = write_site([record], Path("site"), Path("runs")).read_text()
    assert '<span class="badge unsure">pass, with 1 case unsettled</span>' in page and "headline good" not in page


def test_metrics_that_changed_are_listed_under_their_case():
    lines = shown(showcase("[bold]")[-1]).partition("  Logged metrics that changed:\n")[2].splitlines()
    assert re.fullmatch(r"    entropy \[bold\] settles at -[01][.\d]*, was -[56][.\d]*", lines[0])
    assert lines[1:3] == ["    Newly logged: loss/q", "    No longer logged: loss/critic"]
