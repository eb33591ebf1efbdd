"""Mask keys and passwords in whatever is stored, logged or uploaded."""

import os
import re
from collections.abc import Mapping
from typing import Any, TypeVar, cast

T = TypeVar("T")

MASK = "***"
_MIN_KNOWN_LENGTH = 8  # a shorter value, such as "1" or "true", would be masked in unrelated text

# A bare "key" is no secret here: suites name their score with it. Nor is "tokens", a count.
_SECRET_NAME = re.compile(
    r"(^|_)((api|access|secret|private|license|account|wandb)_?key(_id)?|(auth|access|api)?token|secret|password|passwd"
    r"|passphrase|credentials?|authorization|cookie)$"
)
_SECRET_IN_QUERY = frozenset({"key", "sig", "signature", "x-amz-signature", "x-goog-signature", "auth"})
_URL_USER = re.compile(r"(?<=://)[^/?#\s\"']+@")
_BEARER = re.compile(r"\bBearer +[\w.~+/=-]{8,}")
_NAME = re.compile(r"""(?<![\w-])(?:(?P<option>--[\w-]+) +(?!-)|(?P<name>[\w-]+)(?:=|["']?:(?!:) *))""")
_VALUE = re.compile(r""""[^"\n]+"|'[^'\n]+'|(?:Bearer |Basic )?[^\s&,"'})\]]+""")


def is_secret(name: str) -> bool:
    """Whether a key, option or variable of this name holds a secret: `apiKey`, `--hf-token`, `DB_PASSWORD`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower()
    return _SECRET_NAME.search(words) is not None


def redact(value: T) -> T:
    """Text, or mappings and lists of it, with every secret replaced by `MASK`.

    A secret is known by its name, by its place in a URL, or by being the value of a secret environment variable.
    """
    known = [text for name, text in os.environ.items() if len(text) >= _MIN_KNOWN_LENGTH and is_secret(name)]
    return cast(T, _redact(value, sorted(known, key=len, reverse=True)))


def _redact(value: Any, known: list[str]) -> Any:
    if isinstance(value, str):
        return _redact_text(value, known)
    if isinstance(value, Mapping):
        return {key: _mask(item) if is_secret(str(key)) else _redact(item, known) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [
            _mask(item) if _is_secret_option(before) else _redact(item, known)
            for before, item in zip([None, *value], value, strict=False)
        ]
        return tuple(items) if isinstance(value, tuple) else items
    return value


def _mask(value: Any) -> Any:
    return value if value in (None, "") or isinstance(value, bool) else MASK


def _is_secret_option(argument: Any) -> bool:
    return isinstance(argument, str) and re.fullmatch(r"--?[\w.-]+", argument) is not None and is_secret(argument)


def _redact_text(text: str, known: list[str]) -> str:
    for secret in known:
        text = text.replace(secret, MASK)
    text = _BEARER.sub(f"Bearer {MASK}", _URL_USER.sub(f"{MASK}@", text))
    kept, start = [], 0
    for found in _NAME.finditer(text):
        name = found["option"] or found["name"]
        in_query = text[: found.start()].endswith(("?", "&")) if name.lower() in _SECRET_IN_QUERY else False
        if found.start() >= start and (in_query or is_secret(name)) and (value := _VALUE.match(text, found.end())):
            quote = value[0][0] if value[0][0] in "\"'" else ""
            kept += [text[start : value.start()], quote, MASK, quote]
            start = value.end()
    return "".join(kept) + text[start:]
