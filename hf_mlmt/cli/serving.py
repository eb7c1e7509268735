"""The command that serves a model over HTTP."""

from hf_mlmt.cli import options


def serve(model: options.Model) -> None:
    """Serve a model with LibreTranslate's API."""
    raise NotImplementedError
