"""Batched environments, their transforms and video."""
