"""Benchmarks of speed and memory. docs/results/speed/README.md has their methods."""
