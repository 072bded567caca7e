"""Rules about an image that does not run yet."""
