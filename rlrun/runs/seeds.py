"""Every source of randomness has a name, and is derived from that name and the run's seed."""

import hashlib


def derive_seed(seed: int, *name: str | int) -> int:
    """A 64-bit seed. Neighbouring seeds and different names give unrelated streams."""
    return int.from_bytes(hashlib.blake2b(repr((seed, *name)).encode(), digest_size=8).digest(), "little")
