"""What several benchmarks use: timing, corpora, and stock models to compare with."""
