"""The text of a run: what it takes over from a parent or an earlier start, and what it adds."""
