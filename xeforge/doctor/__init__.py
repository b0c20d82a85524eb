"""`xeforge doctor`: what is installed, whether kernels run, and how to mend what does not."""

from xeforge.doctor.bug_report import write_bug_report
from xeforge.doctor.findings import Finding, examine, intel_tools

__all__ = ["Finding", "examine", "intel_tools", "write_bug_report"]
