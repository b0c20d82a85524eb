"""What would go wrong on a device, read from a file's text. Nothing here imports or runs the file."""

from xeforge.lint.findings import Finding, fix_source, lint_source

__all__ = ["Finding", "fix_source", "lint_source"]
