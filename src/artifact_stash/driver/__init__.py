"""All that the author of a backend meets: the four methods, their arguments, and the URL."""
