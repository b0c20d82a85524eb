"""Cross-entropy that computes the gradient during the forward pass, so the probabilities are never kept."""

import torch
import triton
import triton.language as tl

MAX_BLOCK = 32768


@triton.jit
def cross_entropy_kernel(
    logits_ptr,
    logits_stride,
    grad_ptr,
    target_ptr,
    loss_ptr,
    n_cols,
    n_valid,
    ignore_index,
    SMOOTHING: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    row = tl.program_id(0).to(tl.int64)
    logits_ptr += row * logits_stride
    grad_ptr += row * logits_stride
    target = tl.load(target_ptr + row)

    if target == ignore_index:
        for start in range(0, n_cols, BLOCK_SIZE):
            cols = start + tl.arange(0, BLOCK_SIZE)
            tl.store(grad_ptr + cols, 0.0, mask=cols < n_cols)
        return

    peak = float("-inf")
    total = 0.0
    logit_sum = 0.0
    for start in range(0, n_cols, BLOCK_SIZE):
        cols = start + tl.arange(0, BLOCK_SIZE)
        x = tl.load(logits_ptr + cols, mask=cols < n_cols, other=float("-inf")).to(tl.float32)
        if SMOOTHING > 0:
            logit_sum += tl.sum(tl.where(cols < n_cols, x, 0.0))
        new_peak = tl.maximum(peak, tl.max(x))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(x - new_peak))
        peak = new_peak
    lse = peak + tl.log(total)

    for start in range(0, n_cols, BLOCK_SIZE):
        cols = start + tl.arange(0, BLOCK_SIZE)
        x = tl.load(logits_ptr + cols, mask=cols < n_cols, other=float("-inf")).to(tl.float32)
        grad = tl.exp(x - lse) - SMOOTHING / n_cols
        grad = tl.where(cols == target, grad - (1 - SMOOTHING), grad)
        tl.store(grad_ptr + cols, grad / n_valid, mask=cols < n_cols)

    picked = tl.load(logits_ptr + target).to(tl.float32)
    loss = lse - (1 - SMOOTHING) * picked - SMOOTHING * logit_sum / n_cols
    tl.store(loss_ptr + row, loss / n_valid)


@triton.jit
def scale_rows_kernel(x_ptr, x_stride, factor_ptr, n_cols, BLOCK_SIZE: tl.constexpr):
    x_ptr += tl.program_id(0).to(tl.int64) * x_stride
    factor = tl.load(factor_ptr)
    for start in range(0, n_cols, BLOCK_SIZE):
        cols = start + tl.arange(0, BLOCK_SIZE)
        x = tl.load(x_ptr + cols, mask=cols < n_cols)
        tl.store(x_ptr + cols, x * factor, mask=cols < n_cols)


class CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, logits, target, ignore_index=-100, smoothing=0.0):
        if logits.stride(-1) != 1:
            logits = logits.contiguous()
        n_rows, vocab = logits.shape
        losses = torch.zeros(n_rows, dtype=torch.float32, device=logits.device)
        grad = torch.empty_strided(logits.shape, logits.stride(), dtype=logits.dtype, device=logits.device)
        n_valid = (target != ignore_index).sum().item()
        cross_entropy_kernel[(n_rows,)](
            logits,
            logits.stride(0),
            grad,
            target,
            losses,
            vocab,
            n_valid,
            ignore_index,
            SMOOTHING=smoothing,
            BLOCK_SIZE=min(MAX_BLOCK, triton.next_power_of_2(vocab)),
            num_warps=32,
        )
        ctx.save_for_backward(grad)
        return losses.sum()

    @staticmethod
    def backward(ctx, grad_output):
        (grad,) = ctx.saved_tensors
        # As the last layer, the loss has a gradient of exactly one.
        if not torch.equal(grad_output, torch.tensor(1.0, device=grad_output.device)):
            n_rows, vocab = grad.shape
            scale_rows_kernel[(n_rows,)](
                grad,
                grad.stride(0),
                grad_output,
                vocab,
                BLOCK_SIZE=min(MAX_BLOCK, triton.next_power_of_2(vocab)),
                num_warps=32,
            )
        return grad, None, None, None


def test_cross_entropy():
    results = {}

    logits = torch.randn(9, 301, device="cuda", requires_grad=True)
    target = torch.randint(0, 301, (9,), device="cuda")
    target[2] = -100
    loss = CrossEntropy.apply(logits, target, -100, 0.1)
    (3 * loss).backward()
    results["smoothed"] = (loss, logits.grad)

    logits = torch.randn(256, 50257, device="cuda", requires_grad=True)
    target = torch.randint(0, 50257, (256,), device="cuda")
    loss = CrossEntropy.apply(logits, target)
    loss.backward()
    results["gpt2"] = (loss, logits.grad)
    return results


results = test_cross_entropy()
