"""The command line: parse, call, and hand the result to `report`."""
