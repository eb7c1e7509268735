"""Sentences as token ids, and the series of training batches."""
