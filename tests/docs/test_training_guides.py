from pathlib import Path

from tests.support.docs import run_guide


def test_train():
    Path("my project é").mkdir()
    assert "v0.2: pass" in run_guide("guides/train.md", cwd="my project é")
