"""The repository that a report is about: its name, and where its commits can be seen."""

import re
from dataclasses import dataclass
from pathlib import Path

from rlrun.git import ask_git

# https://user:token@host/path.git, ssh://git@host:22/path or git@host:path. Only the host and the path are kept.
_REMOTE = re.compile(
    r"(?:https?://(?:[^/]*@)?(?P<web>[\w.-]+(?::\d+)?)/"
    r"|(?:ssh://|git://)?(?:[^/@]*@)?(?P<ssh>[\w-]+\.[\w.-]+)(?::\d+/|[:/]))"
    r"(?P<path>[\w.~/-]+?)(?:\.git)?/?"
)


@dataclass(frozen=True)
class Project:
    name: str = ""
    address: str | None = None  # of its web page

    def commit_address(self, commit: str | None) -> str | None:
        """As GitHub, GitLab and Gitea have it."""
        is_id = re.fullmatch(r"[0-9a-f]{7,64}", commit or "")
        return f"{self.address}/commit/{commit}" if self.address and is_id else None


def project_at(root: Path) -> Project:
    remote = ask_git(root, "config", "--get", "remote.origin.url") or ""
    if ":" in remote and (found := _REMOTE.fullmatch(remote)):
        return Project(found["path"].rpartition("/")[2], f"https://{found['web'] or found['ssh']}/{found['path']}")
    return Project(root.name)
