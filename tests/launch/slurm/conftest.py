from tests.support.cluster import cluster, shared_cluster  # noqa: F401
