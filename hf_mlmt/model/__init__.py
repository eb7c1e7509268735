"""The model. It imports only torch and transformers, because its code is copied into every checkpoint."""
