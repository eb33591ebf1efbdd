import json
import tomllib

from rlrun.doctor import installation
from rlrun.errors import EXTRAS
from tests.support.program import CHECKOUT, rlrun


def test_everything_that_is_missing_comes_with_its_fix(tmp_path):
    bare = {"PATH": str(tmp_path), "HOME": str(tmp_path), "MUJOCO_GL": "disable", "CUDA_VISIBLE_DEVICES": ""}
    found = json.loads(rlrun("doctor", "--json", env=bare).stdout)
    fixes = {"GPU": "CUDA", "compiler": "g++", "GL": "libegl1", "Slurm": "cluster.sh", "wandb": "wandb login"}
    assert all(not found[name]["ok"] and fix in found[name]["fix"] for name, fix in fixes.items()), found
    assert found["mujoco"]["ok"] and found["mujoco"]["fix"] is None


def test_a_login_is_found_and_its_key_is_not_shown(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine api.wandb.ai login user password hunter2hunter2\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert installation._wandb().ok and "hunter2" not in str(installation._wandb())
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:1")
    assert not installation._wandb().ok


def test_every_extra_is_looked_for(monkeypatch):
    declared = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert EXTRAS.keys() == declared.keys() - {"dev"}
    monkeypatch.setitem(EXTRAS, "atari", "no_such_module")
    assert installation._extra("atari").fix.endswith("[atari]'")
