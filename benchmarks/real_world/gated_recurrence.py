"""The recurrence h[t] = g[t] * h[t - 1] + x[t] as an associative scan, with its backward pass."""

import torch
import triton
import triton.language as tl


@triton.jit
def _compose(gate_left, x_left, gate_right, x_right):
    return gate_left * gate_right, x_left * gate_right + x_right


@triton.jit
def _forward_scan(gates, tokens, states, T, BLOCK_T: tl.constexpr):
    channel = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
    steps = tl.arange(0, BLOCK_T)
    g = tl.load(gates + channel * T + steps, mask=steps < T, other=1.0)
    x = tl.load(tokens + channel * T + steps, mask=steps < T, other=0.0)
    _, h = tl.associative_scan((g, x), axis=0, combine_fn=_compose)
    tl.store(states + channel * T + steps, h, mask=steps < T)


@triton.jit
def _backward_scan(gates, states, d_states, d_gates, d_tokens, T, BLOCK_T: tl.constexpr):
    channel = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
    steps = T - 1 - tl.arange(0, BLOCK_T)
    at = channel * T + steps
    later_gate = tl.load(gates + at + 1, mask=(steps >= 0) & (steps < T - 1), other=0.0)
    dh = tl.load(d_states + at, mask=steps >= 0, other=0.0)
    _, dx = tl.associative_scan((later_gate, dh), axis=0, combine_fn=_compose)
    earlier_state = tl.load(states + at - 1, mask=steps > 0, other=0.0)
    tl.store(d_tokens + at, dx, mask=steps >= 0)
    tl.store(d_gates + at, dx * earlier_state, mask=steps >= 0)


class Scan(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
    def forward(ctx, gates, tokens):
        B, C, T = gates.shape
        assert gates.is_contiguous() and tokens.is_contiguous()
        states = torch.zeros_like(tokens)
        _forward_scan[(B, C)](
            gates, tokens, states, T, BLOCK_T=triton.next_power_of_2(T), enable_fp_fusion=False
        )
        ctx.save_for_backward(gates, states)
        return states

    @staticmethod
    @torch.amp.custom_bwd(device_type="cuda")
    def backward(ctx, d_states):
        gates, states = ctx.saved_tensors
        B, C, T = gates.shape
        d_gates, d_tokens = torch.empty_like(gates), torch.empty_like(states)
        _backward_scan[(B, C)](
            gates, states, d_states.contiguous(), d_gates, d_tokens, T, BLOCK_T=triton.next_power_of_2(T)
        )
        return d_gates, d_tokens


def test_scan():
    results = {}
    for shape in [(2, 3, 21), (2, 1024, 2048)]:
        gates = torch.rand(shape, device="cuda", requires_grad=True)
        tokens = torch.randn(shape, device="cuda", requires_grad=True)
        states = Scan.apply(gates, tokens)
        states.square().sum().backward()
        results[f"length_{shape[-1]}"] = {"states": states, "d_gates": gates.grad, "d_tokens": tokens.grad}
    return results


results = test_scan()
