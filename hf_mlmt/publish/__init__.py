"""Model cards, and uploading to the Hub. No other package uploads."""
