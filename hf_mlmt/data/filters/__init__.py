"""What is kept out of training: noisy pairs, misaligned lines and held-out text."""
