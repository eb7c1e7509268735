"""Formats for running text: plain text, HTML, Markdown and USFM."""
