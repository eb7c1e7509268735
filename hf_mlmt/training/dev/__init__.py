"""Scoring a model on dev."""
