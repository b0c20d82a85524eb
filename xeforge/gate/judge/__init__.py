"""Runs in the judge worker, which never loads a candidate."""
