"""Run jobs as processes on this machine."""
