"""A pytest session that runs one benchmark whenever it is asked, so that two commits can take turns.

It runs as a script and imports nothing of rlrun, which may be the very code under test. It reads a name from each
line, and answers with a line of JSON.
"""

import json
import os
import re
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

_SECONDS = 0.03  # for one turn
_OPTIONS = [
    *("-q", "-p", "no:cacheprovider", "--continue-on-collection-errors", "--tb=short", "-o", "addopts="),
    *("-o", "python_files=test_*.py *_test.py bench_*.py", "-o", "python_functions=test bench_*"),
    *("--benchmark-enable", "--benchmark-warmup=off", "--benchmark-min-rounds=3", "--benchmark-min-time=0.0002"),
    f"--benchmark-max-time={_SECONDS}",
]


def _bare(name: str) -> str:
    return re.sub(r"^(test|bench)_", "", name)


def _cause(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = crash.message.splitlines()[:1] if crash else str(report.longrepr).strip().splitlines()[-1:]
    return "".join(lines).removeprefix("E ").strip()


class Server:
    def __init__(self, asked: int, answers: int, targets: list[str]) -> None:
        for descriptor in (asked, answers):
            os.set_inheritable(descriptor, False)
        self._asked, self._answers = os.fdopen(asked), os.fdopen(answers, "w")
        folders = [path if path.is_dir() else path.parent for path in (Path(each).absolute() for each in targets)]
        self._base = Path(os.path.commonpath(folders))
        self._broken: dict[str, str] = {}
        self._outcome: dict[str, Any] = {}

    def _group(self, path: Path) -> str:
        return Path(os.path.relpath(path.with_name(_bare(path.stem)), self._base)).as_posix()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report: Any = yield
        if report.failed:
            self._broken[self._group(collector.path)] = _cause(report)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, Any]:
        report: Any = yield
        if report.failed:
            self._outcome = {"error": self._outcome.get("error") or _cause(report)}
        elif report.when == "call" and (found := item.funcargs["benchmark"].stats) and found.stats.data:
            self._outcome = {name: getattr(found.stats, name) for name in ("median", "mean", "max", "rounds")}
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        items: dict[str, Any] = {}
        for item in session.items:
            if "benchmark" in getattr(item, "fixturenames", ()):
                name = f"{self._group(item.path)}/{_bare(item.nodeid.partition('::')[2])}"
                items[item.nodeid if name in items else name] = item
        self._say({"names": list(items), "broken": self._broken})
        for line in self._asked:
            self._outcome, item = {}, items[json.loads(line)]
            item.ihook.pytest_runtest_protocol(item=item, nextitem=session)  # so the session's fixtures stay
            self._say(self._outcome)  # empty if it was skipped
        return True

    def _say(self, value: dict[str, Any]) -> None:
        self._answers.write(json.dumps(value) + "\n")
        self._answers.flush()


if __name__ == "__main__":
    _asked, _answers, *_targets = sys.argv[1:]
    sys.exit(pytest.main([*_OPTIONS, *_targets], [Server(int(_asked), int(_answers), _targets)]))
