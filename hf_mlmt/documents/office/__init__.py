"""Word documents, and tables in CSV, TSV and xlsx."""
