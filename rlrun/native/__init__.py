"""Build C++ for this machine, and keep the libraries in a cache that jobs share."""
