"""Attention as one node: finding it, reading its mask, and choosing how to walk the keys."""
