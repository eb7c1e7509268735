"""The versions of Transformers that this code runs on. A checkpoint brings it to places with any version."""

from transformers.utils.versions import require_version

TRANSFORMERS = "transformers>=5.23,<6"

require_version(TRANSFORMERS.partition(",")[0], f"This model needs it: pip install '{TRANSFORMERS}'")
