"""Models that start from a pretrained text encoder, such as XLM-R, and get a new decoder."""
