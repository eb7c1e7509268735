"""The papers' experiments, each a function that asks a `Study` for runs and scores."""
