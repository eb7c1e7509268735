"""The HTTP server, which speaks LibreTranslate's API, and its page."""
