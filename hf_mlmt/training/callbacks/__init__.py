"""All that a run does beside its steps. A trial uses the same trainer without these."""
