import pytest
import torch
from decay_attention import chunk_decay_attention


def step_by_step(q, k, v, g):
    q, k, v = q.float(), k.float(), v.float()
    state = q.new_zeros(*q.shape[:2], q.shape[-1], v.shape[-1])
    outputs = []
    for t in range(q.shape[2]):
        state = state * g[:, :, t, None, None].exp() + k[:, :, t, :, None] * v[:, :, t, None, :]
        outputs.append((q[:, :, t, :, None] * state).sum(-2))
    return torch.stack(outputs, dim=2) * q.shape[-1] ** -0.5


@pytest.mark.parametrize(("B", "H", "T", "D"), [(1, 2, 70, 24), (4, 16, 1024, 64)])
def test_chunk_decay_attention(B, H, T, D):
    torch.manual_seed(42)
    q, k, v = (torch.randn(B, H, T, D, dtype=torch.float16, device="cuda") for _ in range(3))
    g = torch.nn.functional.logsigmoid(torch.randn(B, H, T, device="cuda") + 2)
    out = chunk_decay_attention(q, k, v, g)
    torch.testing.assert_close(out.float(), step_by_step(q, k, v, g), atol=1e-2, rtol=1e-2)
