"""Beam search, from source ids to target ids."""
