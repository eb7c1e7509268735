"""The readers, one file for each format. Each reader turns its format into `Table`s."""
