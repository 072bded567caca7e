"""What the facts should be: the golden format, its sources and the built-in catalogue."""
