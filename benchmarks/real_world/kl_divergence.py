"""The KL divergence of a distillation loss, from the student's log-probabilities and the teacher's odds."""

import torch
import triton
import triton.language as tl

MAX_FUSED_SIZE = 16384
_REDUCE_NONE = tl.constexpr(0)
_REDUCE_ROWS = tl.constexpr(1)


def get_num_warps(BLOCK_SIZE):
    if BLOCK_SIZE >= 8192:
        return 16 if torch.version.hip else 32
    return 8 if BLOCK_SIZE >= 2048 else 4


@triton.jit
def _kl_forward(
    student_ptr,
    teacher_ptr,
    loss_ptr,
    loss_stride,
    n_cols,
    eps,
    BLOCK_SIZE: tl.constexpr,
    reduction: tl.constexpr = _REDUCE_ROWS,
):
    row = tl.program_id(0).to(tl.int64)
    student_ptr += row * n_cols
    teacher_ptr += row * n_cols
    loss_ptr += row * loss_stride
    base = tl.arange(0, BLOCK_SIZE)
    total = 0.0
    for i in range(0, n_cols, BLOCK_SIZE):
        mask = i + base < n_cols
        log_q = tl.load(student_ptr + i + base, mask=mask, other=0.0)
        p = tl.load(teacher_ptr + i + base, mask=mask, other=0.0)
        loss = p * (tl.log(tl.maximum(p, eps)) - log_q)
        if reduction == _REDUCE_NONE:
            tl.store(loss_ptr + i + base, loss, mask=mask)
        else:
            total += tl.sum(loss, axis=0)
    if reduction == _REDUCE_ROWS:
        tl.store(loss_ptr, total)


@triton.jit
def _kl_backward(teacher_ptr, grad_ptr, n_cols, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    for i in range(0, n_cols, BLOCK_SIZE):
        offsets = i + tl.arange(0, BLOCK_SIZE)
        p = tl.load(teacher_ptr + row * n_cols + offsets, mask=offsets < n_cols, other=0.0)
        tl.store(grad_ptr + row * n_cols + offsets, -p, mask=offsets < n_cols)


class KLDivergence(torch.autograd.Function):
    @staticmethod
    def forward(ctx, student, teacher, reduction="batchmean", eps=1e-10):
        rows, vocab = student.shape
        BLOCK_SIZE = min(MAX_FUSED_SIZE, triton.next_power_of_2(vocab))
        mode = _REDUCE_NONE.value if reduction == "none" else _REDUCE_ROWS.value
        loss = torch.zeros((rows, vocab) if reduction == "none" else (rows,), device=student.device)
        _kl_forward[(rows,)](
            student,
            teacher,
            loss,
            loss.stride(0),
            vocab,
            eps=eps,
            BLOCK_SIZE=BLOCK_SIZE,
            num_warps=get_num_warps(BLOCK_SIZE),
            reduction=mode,
        )
        ctx.save_for_backward(teacher)
        ctx.reduction = reduction
        return loss if reduction == "none" else loss.sum() / rows

    @staticmethod
    def backward(ctx, grad_output):
        (teacher,) = ctx.saved_tensors
        rows, vocab = teacher.shape
        BLOCK_SIZE = min(MAX_FUSED_SIZE, triton.next_power_of_2(vocab))
        grad = torch.empty_like(teacher)
        _kl_backward[(rows,)](
            teacher, grad, vocab, BLOCK_SIZE=BLOCK_SIZE, num_warps=get_num_warps(BLOCK_SIZE)
        )
        grad = grad * grad_output
        return grad if ctx.reduction == "none" else grad / rows, None, None, None


def test_kl_divergence():
    results = {}
    for rows, vocab, reduction in [(3, 41, "none"), (5, 77, "batchmean"), (256, 32000, "batchmean")]:
        student = torch.randn(rows, vocab, device="cuda").log_softmax(-1).requires_grad_()
        teacher = torch.randn(rows, vocab, device="cuda").softmax(-1)
        loss = KLDivergence.apply(student, teacher, reduction)
        loss.sum().backward()
        results[f"{reduction}_{vocab}"] = (loss, student.grad)
    return results


results = test_kl_divergence()
