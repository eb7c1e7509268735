"""The path of a text to the model and back. A text is parsed once into typed parts, and every later step uses those."""
