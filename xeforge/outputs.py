"""The output folder's names, for the code that writes it and the code that must keep out of it."""

from pathlib import Path

DEFAULT_OUT = Path("xeforge_out")
KERNELS, RECORDS, CSV = "kernels", "records", "speedups.csv"
