import fcntl
import subprocess
import sys

import pytest

from rlrun.runs import locks

POSIX_LOCK = "import fcntl; fcntl.lockf(open('lock', 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"


def test_on_gpfs_a_lock_holds_where_flock_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_mount", lambda device: ("gpfs", set()))
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)  # as between two nodes there
    with locks.exclusive(path := tmp_path / "lock"):
        assert locks.is_locked(path) and locks.is_locked(path)  # closing the first reader's file released nothing
        assert subprocess.run([sys.executable, "-c", POSIX_LOCK], capture_output=True).returncode
        with pytest.raises(locks.LockedError), locks.exclusive(path, seconds=0):
            pass
    assert not locks.is_locked(path)


def test_a_mount_whose_locks_are_local_is_named(tmp_path, monkeypatch):
    assert locks._mount(tmp_path.stat().st_dev)[0] and locks.local_locks(tmp_path) is None
    monkeypatch.setattr(locks, "_mount", lambda device: ("lustre", {"rw", "localflock"}))
    assert locks.local_locks(tmp_path).endswith("on lustre, mounted with localflock")
