"""How far a result may be from the oracle.

Errors are relative to the output's own size, so zeros never pass, however small the true values are.
"""

from dataclasses import dataclass

FACTOR = 3  # times the original's own error


@dataclass(frozen=True)
class Error:
    rms: float  # over the oracle's root mean square
    worst: float  # of one element, over its true magnitude plus that root mean square

    def exceeds(self, limit: "Error") -> bool:
        return not (self.rms <= limit.rms and self.worst <= limit.worst)


EXACT = Error(0, 0)

# The floor forgives a few roundings and another summation order. Past the cap, even the original is wrong.
_FLOORS_AND_CAPS = {
    "float64": (Error(1e-12, 1e-11), Error(1e-5, 1e-4)),
    "float32": (Error(2e-5, 2e-4), Error(1e-2, 1e-1)),
    "tf32": (Error(3e-3, 1.2e-2), Error(3e-2, 3e-1)),
    "float16": (Error(1.5e-3, 8e-3), Error(3e-2, 3e-1)),
    "bfloat16": (Error(1.2e-2, 6e-2), Error(1e-1, 7e-1)),
    "float8": (Error(6e-2, 2e-1), Error(2e-1, 7e-1)),
}
_ALLOWED_BY_PRECISION = {"keep": "float64", "tf32": "tf32", "fp16": "tf32", "bf16": "bfloat16"}


def floor(output_dtype: str, precision: str) -> Error:
    return _coarsest(0, output_dtype, _ALLOWED_BY_PRECISION[precision])


def cap(output_dtype: str, input_dtypes: list[str], precision: str) -> Error:
    """A kernel that takes 16-bit inputs may round to 16 bits on the way, whatever it returns."""
    wide_inputs = [dtype for dtype in input_dtypes if dtype in _FLOORS_AND_CAPS]
    return _coarsest(1, output_dtype, _ALLOWED_BY_PRECISION[precision], *wide_inputs)


def limit(original: Error, lowest: Error, highest: Error) -> Error:
    return Error(
        min(max(FACTOR * original.rms, lowest.rms), max(highest.rms, 1.5 * original.rms)),
        min(max(FACTOR * original.worst, lowest.worst), max(highest.worst, 1.5 * original.worst)),
    )


def _coarsest(column: int, *dtypes: str) -> Error:
    return max(
        (_FLOORS_AND_CAPS[dtype.partition("_")[0]][column] for dtype in dtypes), key=lambda each: each.rms
    )
