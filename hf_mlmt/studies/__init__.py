"""The papers' experiments, each a function that asks a `Lab` for runs and scores."""
