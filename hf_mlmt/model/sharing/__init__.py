"""Which languages own which weights, and the modules that send each token through its own."""
