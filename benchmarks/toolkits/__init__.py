"""Other toolkits, each run through its own command line, in an environment of its own."""
