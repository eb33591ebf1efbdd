import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rlrun.errors import UsageError
from rlrun.native.cache import CompileCache

CONTENT = bytes(range(256)) * 40


class Builder:
    def __init__(self, content=CONTENT, seconds=0):
        self.content, self.seconds, self.calls = content, seconds, 0

    def __call__(self, folder):
        self.calls += 1
        time.sleep(self.seconds)
        (folder / "code").write_bytes(self.content)


def fetch(cache, key, build):
    with cache.unpacked(key, build) as folder:
        return (folder / "code").read_bytes()


def test_parallel_jobs_build_an_entry_once(tmp_path):
    build = Builder(seconds=0.3)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: fetch(CompileCache(tmp_path, 1e6), "key", build), range(4)))
    assert (found, build.calls) == ([CONTENT] * 4, 1)


def test_jobs_whose_locks_do_not_hold_still_get_whole_entries(tmp_path):
    (tmp_path / "key.lock").mkdir()  # nobody can take this lock
    build = Builder(seconds=0.1)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: fetch(CompileCache(tmp_path, 1e6), "key", build), range(12)))
    assert found == [CONTENT] * 12
    assert build.calls < 12


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-30], lambda b: b[:99] + bytes([b[99] ^ 1]) + b[100:]])
def test_a_damaged_entry_is_built_again(tmp_path, damage):
    cache, build = CompileCache(tmp_path, 1e6), Builder()
    fetch(cache, "key", build)
    entry = tmp_path / "key.zip"
    entry.write_bytes(damage(entry.read_bytes()))
    assert [fetch(cache, "key", build) for _ in range(2)] == [CONTENT] * 2
    assert build.calls == 2


def test_the_entry_used_longest_ago_makes_room(tmp_path):
    cache, build = CompileCache(tmp_path, 2500), Builder(os.urandom(1000))
    for age, key in ((200, "a"), (100, "b")):
        fetch(cache, key, build)
        os.utime(tmp_path / f"{key}.zip", (time.time() - age,) * 2)
    fetch(cache, "a", build)
    fetch(cache, "c", build)
    assert sorted(path.stem for path in tmp_path.glob("*.zip")) == ["a", "c"]


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert fetch(CompileCache(tmp_path / "file" / "cache", 1e6), "key", Builder()) == CONTENT
    assert "Set RLRUN_CACHE" in caplog.text


def test_a_size_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("RLRUN_CACHE_MB", "1GB")
    with pytest.raises(UsageError, match="RLRUN_CACHE_MB"):
        CompileCache.from_environment()
