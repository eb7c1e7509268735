"""The benchmarks, and the tables that the manual makes of their results. See docs/benchmarks.md."""
