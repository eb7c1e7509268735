"""The report: a page, figures and tables."""
