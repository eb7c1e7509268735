"""Atomic writes, locks, format versions and their migrations, run folders and fingerprints."""
