"""What the GitHub workflow installs: the project in its own Python, and rlrun from where it can really be had."""

import contextlib
import importlib.metadata
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from rlrun.errors import UsageError
from rlrun.git import ask_git, merge_base
from rlrun.scaffold.project import Python, install_arguments, pyproject

_PLAIN = r"[\w@%+=:,./#~-]+"  # nothing that YAML, a shell or a workflow's expressions would act on


@dataclass(frozen=True, kw_only=True)
class Workflow:
    python: str
    install: Sequence[str]  # pip's arguments for the project
    source: str | None  # of rlrun: a URL, or a path in the repository


def plan_workflow(root: Path, python: Python, imports: Sequence[str], source: str | None) -> Workflow:
    # Without declared dependencies, the script's imports are pinned where an installed package has that very name.
    names = [name for name in map(canonicalize_name, imports) if name in python.packages]
    pins = [f"{name}=={python.packages[name].partition('+')[0]}" for name in names]
    return Workflow(python=_version(root, python), install=install_arguments(root) or pins, source=source)


def _version(root: Path, python: Python) -> str:
    """That of the project's Python here or, if the project does not allow it, the nearest that it does."""
    minor = int(python.packages["python"].split(".")[1])
    with contextlib.suppress(InvalidSpecifier):
        allowed = SpecifierSet(pyproject(root).get("project", {}).get("requires-python", ""))
        fitting = [it for it in range(8, minor + 4) if any(f"3.{it}.{patch}" in allowed for patch in range(30))]
        minor = min(fitting, key=lambda other: abs(other - minor), default=minor)
    return f"3.{minor}"


def checked_source(source: str, root: Path) -> str:
    """The value of --rlrun-source. pip would look a bare name up on PyPI, where rlrun is not ours."""
    if re.fullmatch(r"(git\+)?https://[^@/]+/.+", source) and re.fullmatch(_PLAIN, source):
        return source
    path = Path(source).resolve()
    is_package = (path.suffix == ".whl" and path.is_file()) or (path / "pyproject.toml").is_file()
    if is_package and root in path.parents and re.fullmatch(_PLAIN, inside := f"./{path.relative_to(root)}"):
        return inside
    raise UsageError(
        "--rlrun-source takes git+https://HOST/PATH@COMMIT, the https URL of a wheel, or the path of a wheel in this "
        "repository, without a password, spaces or quotes. rlrun is not on PyPI, so a bare name will not do."
    )


def own_source() -> str | None:
    """Where this rlrun came from, if a runner could fetch it from there too."""
    checkout = Path(__file__).parents[2]
    if (checkout / "pyproject.toml").is_file():
        return source_of({"url": checkout.as_uri(), "dir_info": {}})
    return source_of(json.loads(importlib.metadata.distribution("rlrun").read_text("direct_url.json") or "{}"))


def source_of(origin: dict[str, Any]) -> str | None:
    """From pip's record of an install, direct_url.json."""
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    if "dir_info" in origin:
        checkout = Path(unquote(urlsplit(url).path))
        commit = (checkout / ".git").exists() and merge_base(checkout, "HEAD", "refs/remotes/origin/HEAD")  # pushed
        if not commit:
            return None
        url = ask_git(checkout, "remote", "get-url", "origin") or ""
    # A fork's run has neither a key nor a token, and a file that gets committed must hold none.
    found = re.fullmatch(r"https://(?:[^/]*@)?(.+)", url) or re.fullmatch(r"(?:ssh://)?git@(.+)", url)
    if not found:
        return None
    place = found[1] if url.startswith("https") else re.sub(r":(\d+/)?", "/", found[1], count=1)
    source = f"git+https://{place}@{commit}" if commit else f"https://{place}"
    source += f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    return source if re.fullmatch(_PLAIN, source) else None
