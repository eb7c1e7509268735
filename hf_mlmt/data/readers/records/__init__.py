"""Formats that hold records with named fields: JSON, Parquet, Arrow and gettext catalogues."""
