"""The probes, by name."""

from rlrun.probes.catalog.bounds import Bounds
from rlrun.probes.catalog.discount import Discount
from rlrun.probes.catalog.entropy import Entropy
from rlrun.probes.catalog.episode_ends import Reset, Termination, TimeLimit
from rlrun.probes.catalog.learns import Learns
from rlrun.probes.catalog.memory import Memory
from rlrun.probes.catalog.seeding import Seeding
from rlrun.probes.probe import Probe

PROBES: dict[str, type[Probe]] = {
    "learns": Learns,
    "termination": Termination,
    "time_limit": TimeLimit,
    "reset": Reset,
    "discount": Discount,
    "bounds": Bounds,
    "entropy": Entropy,
    "seeding": Seeding,
    "memory": Memory,
}
