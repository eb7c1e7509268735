"""The states of a text encoder's frozen layers, which are computed once for each distinct sentence."""
