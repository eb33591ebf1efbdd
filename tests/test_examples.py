import re
import runpy

from tests.support.program import CHECKOUT
from tests.support.video import decode


def test_the_filming_example_runs(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["film.py", "carts.gif"])
    runpy.run_path(str(CHECKOUT / "examples/film.py"))
    assert "11 frames. The same steps both times: True" in capsys.readouterr().out
    assert decode("carts.gif")[0].shape == (11, 800, 1200, 3)


def test_the_replay_pages_code_runs():
    (code,) = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/replay.md").read_text(), re.DOTALL)
    exec(code, names := {})
    assert set(names["batch"].keys()) == {"observation", "index", "weight"}
