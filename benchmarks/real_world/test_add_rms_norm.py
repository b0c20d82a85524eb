import add_rms_norm as ops
import pytest
import torch
import torch.nn.functional as F

DEVICE = "cuda"


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("shape", [(5, 70), (1024, 8192)])
def test_fused_add_rms_norm(shape, dtype):
    x, residual = torch.randn(2, *shape, dtype=dtype, device=DEVICE)
    weight = torch.rand(shape[1], dtype=dtype, device=DEVICE)
    total = x + residual
    ops.fused_add_rms_norm(x, residual, weight)
    torch.testing.assert_close(residual, total)
    torch.testing.assert_close(x, F.rms_norm(total, shape[1:], weight, 1e-6), atol=2e-3, rtol=2e-3)


class TestHeadNorm:
    @pytest.mark.parametrize("shape", [(3, 5, 40), (2048, 32, 128)])
    def test_matches_torch(self, shape):
        x = torch.randn(shape, dtype=torch.float16, device=DEVICE)
        weight = torch.rand(shape[-1], dtype=torch.float16, device=DEVICE)
        expected = F.rms_norm(x.float(), shape[-1:], weight.float(), 1e-6).half()
        torch.testing.assert_close(ops.head_norm(x, weight), expected)
