"""Benchmarks of translation quality. docs/results/quality/README.md has their methods."""
