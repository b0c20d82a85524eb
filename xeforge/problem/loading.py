"""Gather a kernel, its reference and its spec into a problem."""

import hashlib
import json
from pathlib import Path

from xeforge.errors import InputError
from xeforge.problem.layouts import find_reference, find_spec
from xeforge.problem.modules import load_module, load_reference
from xeforge.problem.records import Input, Problem
from xeforge.problem.spec import MAX_SPEC_BYTES, read_spec
from xeforge.problem.text import read_text


def load_problem(
    item: Input,
    spec: Path | None = None,
    reference: Path | None = None,
    use_reference: bool = True,
    variant: str | None = None,
) -> Problem:
    """`spec` and `reference` take the place of the files that would be found beside the kernel."""
    kernel = load_module(item.path)
    reference = (reference or find_reference(item.path)) if use_reference else None
    oracle = load_reference(reference) if reference else None
    spec = spec or find_spec(item.path)
    if variant and not spec:
        cause = f"it has no spec to take the variant '{variant}' from"
        raise InputError(item.path, cause, f"Add {item.path.stem}.yaml, or ask for no variant.")
    spec_text = read_text(spec, MAX_SPEC_BYTES) if spec else ""
    calls = read_spec(spec, spec_text, kernel.entry, variant) if spec else ()
    contents = json.dumps([kernel.source, oracle and oracle.source, spec_text, variant])
    return Problem(item.name, kernel, oracle, calls, hashlib.sha256(contents.encode()).hexdigest())
