"""Intel's compiler without the card: Triton's XPU front end makes SPIR-V, and `ocloc` makes machine code."""
