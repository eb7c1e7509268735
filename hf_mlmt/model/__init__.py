"""The model. Flat, and importing only torch and transformers: it is copied into every checkpoint."""
