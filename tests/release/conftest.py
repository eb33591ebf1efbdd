from tests.support.library import project  # noqa: F401
