"""Cutting a small model out of a large one, and healing it."""
