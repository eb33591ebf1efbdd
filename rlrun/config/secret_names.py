"""Which names of variables promise a credential."""

import re

_SECRET = re.compile(r"(^|_)(API_?KEY|ACCESS_KEY|PRIVATE_KEY|SECRET(_KEY)?|TOKEN|PASSWORD|PASSWD|JWT)$", re.IGNORECASE)


def is_secret_name(name: str) -> bool:
    return _SECRET.search(name) is not None
