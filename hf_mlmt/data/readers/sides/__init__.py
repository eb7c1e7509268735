"""Formats that have a file for each language, which is called a side of the text."""
