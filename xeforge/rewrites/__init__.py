"""Source rules: each edits the user's Triton and host code, and keeps its comments and layout."""
