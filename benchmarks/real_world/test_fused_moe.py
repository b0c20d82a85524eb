import pytest
import torch
from fused_moe import fused_experts

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(7)


def expert_by_expert(hidden, w1, w2, topk_weights, topk_ids):
    out = torch.zeros_like(hidden, dtype=torch.float32)
    for expert in range(w1.shape[0]):
        tokens, choices = torch.where(topk_ids == expert)
        gate, up = (hidden[tokens].float() @ w1[expert].float().T).chunk(2, dim=-1)
        down = (torch.nn.functional.silu(gate) * up) @ w2[expert].float().T
        out[tokens] += down * topk_weights[tokens, choices, None]
    return out.to(hidden.dtype)


@pytest.mark.parametrize(
    ("tokens", "size", "d", "experts"), [(3, 40, 24, 4), (21, 72, 50, 3), (512, 1024, 768, 8)]
)
def test_fused_experts(tokens, size, d, experts):
    hidden = torch.randn(tokens, size, device="cuda", dtype=torch.float16)
    w1 = torch.randn(experts, 2 * d, size, device="cuda", dtype=torch.float16) * size**-0.5
    w2 = torch.randn(experts, size, d, device="cuda", dtype=torch.float16) * d**-0.5
    topk_weights, topk_ids = torch.randn(tokens, experts, device="cuda").softmax(-1).topk(2)
    torch.testing.assert_close(
        fused_experts(hidden, w1, w2, topk_weights, topk_ids),
        expert_by_expert(hidden, w1, w2, topk_weights, topk_ids),
        atol=5e-3,
        rtol=5e-3,
    )
