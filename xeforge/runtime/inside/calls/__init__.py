"""Recorded calls: running a driver, tapping its calls into a file, and making them again on any version."""
