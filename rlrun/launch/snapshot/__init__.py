"""Freeze code, so that later edits never reach a job."""
