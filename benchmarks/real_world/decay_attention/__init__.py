"""Linear attention with a learned decay, as a package whose modules import each other."""

from .chunk import chunk_decay_attention

__all__ = ["chunk_decay_attention"]
