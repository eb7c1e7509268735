"""From the data that a trainer is given to the batches of its steps."""
