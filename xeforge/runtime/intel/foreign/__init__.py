"""Scripts for the Python that holds Intel's Triton. They import nothing of xeforge, and no torch."""
