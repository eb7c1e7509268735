"""One file for each study. A study is a function that asks a `Study` for runs and scores."""
