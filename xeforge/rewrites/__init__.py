"""Source rules: each edits the user's Triton and host code, and keeps its comments and layout."""

from collections.abc import Callable, Mapping

from xeforge.proposal import Context, Proposal

SOURCE_RULES: Mapping[str, Callable[[str, Context], Proposal[str] | None]] = {
}
