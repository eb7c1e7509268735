"""One file a format. Each reader turns its format into `Table`s."""
