"""Train several seeds of one setting together."""
