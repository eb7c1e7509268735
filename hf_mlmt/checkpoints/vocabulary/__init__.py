"""Fitting a vocabulary to a corpus: mending what it loses, growing what its languages lack, trimming the rest."""
