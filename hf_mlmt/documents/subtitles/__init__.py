"""Subtitles in SRT, WebVTT and ASS."""
