"""A file in, its segments out, and the same file back with their translations.

`formats.read_document` chooses the format. Each format finds the text that people read, and tells a `Draft` from
`editing/` which stretches of the file to replace. Everything else is copied, so it stays exactly as it was.
"""
