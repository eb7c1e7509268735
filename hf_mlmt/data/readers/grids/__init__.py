"""Formats that hold rows of cells under a header: TSV, CSV and xlsx."""
