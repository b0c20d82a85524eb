"""How results are shown: the CSV, the HTML page, the Markdown summary, the patch and the terminal."""

from xeforge.report.writing import write_reports

__all__ = ["write_reports"]
