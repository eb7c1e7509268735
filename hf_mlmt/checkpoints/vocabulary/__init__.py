"""Fitting a vocabulary to a corpus: adding what it loses or lacks, and trimming what the corpus does not use."""
