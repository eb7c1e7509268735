"""Scoring translations: metrics, significance, and checks for faults."""
