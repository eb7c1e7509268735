"""The papers' experiments and ours: many runs that are trained, scored and compared."""
