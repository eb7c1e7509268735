"""Opening, building, changing and saving models."""
