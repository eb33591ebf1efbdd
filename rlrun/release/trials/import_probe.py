"""Say where a Python would import some names from, and which packages it has.

`imports.py` hands this text to the Python under test, so it uses the standard library of Python 3.6 and nothing else.
"""

import sys

# `-c` puts the working directory first on the path. A script has its own folder there.
_has_first_entry = sys.path[:1] == [""]
if _has_first_entry:
    del sys.path[0]

import importlib.util  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import site  # noqa: E402


def _origins(name: str) -> "list[str]":
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    return [os.path.realpath(path) for path in spec.submodule_search_locations or [spec.origin or ""]]


def _packages() -> "dict[str, str]":
    """From the names of the metadata folders, which is a hundred times faster than reading them."""
    versions = {"python": "{}.{}.{}".format(*sys.version_info)}
    for folder in filter(os.path.isdir, sys.path):
        for entry in sorted(os.listdir(folder)):  # noqa: PTH208
            stem, _, suffix = entry.rpartition(".")
            if suffix in ("dist-info", "egg-info") and "-" in stem:
                name, version = stem.split("-")[:2]
                versions.setdefault(name.lower().replace("_", "-"), version)
    return versions


if __name__ == "__main__":
    if _has_first_entry and sys.argv[1]:
        sys.path.insert(0, sys.argv[1])
    origins = {name: _origins(name) for name in sys.argv[2:]}
    sites = [path for path in sys.path if path in [*site.getsitepackages(), site.getusersitepackages()]]
    sys.stdout.write("\n" + json.dumps({"origins": origins, "packages": _packages(), "sites": sites}) + "\n")
