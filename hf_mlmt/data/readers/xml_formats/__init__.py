"""XML formats that hold all their languages in one file: TMX, XLIFF and the test sets of WMT."""
