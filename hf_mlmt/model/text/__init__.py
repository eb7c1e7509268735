"""The way of a text to the model and back. It is parsed once, into typed parts, and all else works on those."""
