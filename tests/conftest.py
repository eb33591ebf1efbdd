import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")

# Set at import, so that fixtures of any scope and their subprocesses inherit them.
for name in [name for name in os.environ if name.startswith(("WANDB_", "RLRUN_", "SLURM_", "SBATCH_", "MINARI_"))]:
    del os.environ[name]
os.environ["SLURM_CONF"] = "/nonexistent/slurm.conf"  # keeps tests away from a real cluster
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
os.environ["JAX_NUM_CPU_DEVICES"] = "2"  # the second stands in for a GPU
os.environ["HF_HUB_OFFLINE"] = "1"  # Minari's downloads
os.environ.update(GIT_AUTHOR_NAME="test", GIT_AUTHOR_EMAIL="test@example.invalid")
os.environ.update(GIT_COMMITTER_NAME="test", GIT_COMMITTER_EMAIL="test@example.invalid")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    """No test writes into the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def _own_caches(tmp_path_factory):
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    os.environ["RLRUN_CACHE"] = str(shared / "cache")  # the workers share it, as jobs do
    os.environ["MINARI_DATASETS_PATH"] = str(tmp_path_factory.mktemp("minari"))


@pytest.fixture
def compiler():
    from rlrun.native.compiler import compiler_version
    from tests.support.program import lacking

    if not compiler_version():
        lacking("no C++ compiler")


@pytest.fixture
def stand_in():
    from tests.support.stand_in_gpu import stand_in_gpu

    with stand_in_gpu() as device:
        yield device


@pytest.fixture
def gpu(request):
    """The machine's own, or else the stand-in."""
    import torch

    from tests.support.stand_in_gpu import RealGpu

    return RealGpu() if torch.cuda.is_available() else request.getfixturevalue("stand_in")
