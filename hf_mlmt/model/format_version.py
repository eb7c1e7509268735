"""The version of the stored formats: of a model's config, and of every other file that hf_mlmt writes."""

FORMAT_VERSION = 3
