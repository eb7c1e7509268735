"""Speed and memory, as ratios to other set-ups in the same run. See docs/benchmarks.md."""
