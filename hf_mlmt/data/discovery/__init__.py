"""Working out what the files of a source are: their languages, their other sides and their splits."""
