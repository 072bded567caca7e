"""The command line. A command parses its options, calls the API and prints a view."""
