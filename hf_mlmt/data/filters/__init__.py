"""What is kept out of training: noisy pairs, misaligned lines, repeated files and held-out text."""
