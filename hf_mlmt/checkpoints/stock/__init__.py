"""Turning a stock Transformers checkpoint into one of ours, and back."""
