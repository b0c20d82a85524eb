"""PyTorch's own ways to compute each attention problem."""

from functools import partial
from unittest import mock

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from benchmarks.attention.cases import FAMILIES, FLEX_BLOCKS


def peers_of(problem: str, reference: torch.nn.Module, inputs: list[torch.Tensor]) -> dict:
    """Calls without arguments, by name."""
    # Without a GPU only outputs are compared, and building C++ for that would take minutes.
    compiled = partial(torch.compile, dynamic=False, backend="eager" if inputs[0].is_cpu else "inductor")
    if FAMILIES[problem] == "layers":
        return {"compile": partial(compiled(reference), *inputs)}
    if FAMILIES[problem] == "dense":
        backends = {"sdpa-flash": SDPBackend.FLASH_ATTENTION, "sdpa-cudnn": SDPBackend.CUDNN_ATTENTION}
        return {name: partial(_under, backend, reference, inputs) for name, backend in backends.items()}
    # The peers get their masks ready-made, and so are not charged for building them.
    mask, rule = _mask_of(reference, inputs), _rule(problem, reference)
    position = torch.arange(len(mask), device=mask.device)
    if not torch.equal(rule(0, 0, position[:, None], position[None, :]), mask):
        raise ValueError(f"FlexAttention would get another mask than {problem} has")
    flex = compiled(flex_attention)
    blocks = partial(create_block_mask, rule, None, None, *mask.shape, device=mask.device)
    peers = {
        "sdpa-masked": partial(F.scaled_dot_product_attention, *inputs, attn_mask=mask),
        "flex": partial(flex, *inputs, block_mask=blocks()),
    }
    for block in FLEX_BLOCKS:
        tiles = {"BLOCK_M": block, "BLOCK_N": block}
        peers[f"flex-{block}"] = partial(
            flex, *inputs, block_mask=blocks(BLOCK_SIZE=block), kernel_options=tiles
        )
    return peers


def _under(backend: SDPBackend, reference: torch.nn.Module, inputs: list[torch.Tensor]) -> torch.Tensor:
    with sdpa_kernel(backend):
        return reference(*inputs)


def _mask_of(reference: torch.nn.Module, inputs: list[torch.Tensor]) -> torch.Tensor:
    with mock.patch.object(F, "scaled_dot_product_attention") as attention:
        reference(*inputs)
    return attention.call_args.kwargs["attn_mask"]


def _rule(problem: str, reference: torch.nn.Module):
    """As a formula, which FlexAttention evaluates faster than it would read the whole mask."""
    width, table = reference.width, getattr(reference, "blocks", None)

    def window(batch, head, row, column):
        return (row - column).abs() <= width

    def longformer(batch, head, row, column):
        return window(batch, head, row, column) | (row < width) | (column < width)

    def bigbird(batch, head, row, column):
        return longformer(batch, head, row, column) | table[row // width, column // width]

    return {"window": window, "longformer": longformer, "bigbird": bigbird}[problem]
