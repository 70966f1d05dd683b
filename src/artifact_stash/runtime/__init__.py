"""Threads, deadlines and progress. Nothing here knows of artifacts."""
