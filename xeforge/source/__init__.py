"""Reading and editing a file of Triton kernels and their host code, with comments and layout kept."""
