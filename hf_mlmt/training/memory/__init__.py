"""Making training fit into memory: estimating it, checking it before the first step, and recovering later."""
