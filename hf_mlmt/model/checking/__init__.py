"""Checking what a model has written: for its values, for the terms of a glossary, and for signs of doubt."""
