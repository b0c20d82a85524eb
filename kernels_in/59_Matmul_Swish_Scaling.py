import torch as th
import triton as tr
import triton.language as tl


@tr.jit
def xwt_plus_b(x, w, b, y, m, n, k, xs0, xs1, ws0, ws1, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr):
    t = tl.program_id(0)
    across = tl.cdiv(n, TN)
    ii = (t // across) * TM + tl.arange(0, TM)
    jj = (t % across) * TN + tl.arange(0, TN)
    s = tl.zeros((TM, TN), tl.float32)
    for q in range(tl.cdiv(k, TK)):
        kk = q * TK + tl.arange(0, TK)
        xv = tl.load(
            x + ii[:, None] * xs0 + kk[None, :] * xs1, mask=(ii[:, None] < m) & (kk[None, :] < k), other=0
        )
        wv = tl.load(
            w + jj[None, :] * ws0 + kk[:, None] * ws1, mask=(jj[None, :] < n) & (kk[:, None] < k), other=0
        )
        s = tl.dot(xv, wv, s)
    s += tl.load(b + jj, mask=jj < n, other=0)[None, :]
    tl.store(y + ii[:, None] * n + jj[None, :], s, mask=(ii[:, None] < m) & (jj[None, :] < n))


@tr.jit
def swish_(y, size, T: tl.constexpr):
    ii = tl.program_id(0) * T + tl.arange(0, T)
    v = tl.load(y + ii, mask=ii < size, other=0).to(tl.float32)
    tl.store(y + ii, v * tl.sigmoid(v), mask=ii < size)


@tr.jit
def mul_(y, c, size, T: tl.constexpr):
    ii = tl.program_id(0) * T + tl.arange(0, T)
    v = tl.load(y + ii, mask=ii < size, other=0).to(tl.float32)
    tl.store(y + ii, v * c, mask=ii < size)


class Model(th.nn.Module):
    def __init__(self, in_features, out_features, scaling_factor):
        super().__init__()
        r = in_features**-0.5
        self.W = th.nn.Parameter(th.empty(out_features, in_features).uniform_(-r, r))
        self.b = th.nn.Parameter(th.empty(out_features).uniform_(-r, r))
        self.c = scaling_factor

    def forward(self, x):
        assert x.is_cuda
        m, k = x.shape
        n = len(self.b)
        y = th.empty(m, n, dtype=x.dtype, device=x.device)
        tm, tn, tk = 64, 64, 32
        xwt_plus_b[(tr.cdiv(m, tm) * tr.cdiv(n, tn),)](
            x,
            self.W,
            self.b,
            y,
            m,
            n,
            k,
            x.stride(0),
            x.stride(1),
            self.W.stride(0),
            self.W.stride(1),
            tm,
            tn,
            tk,
        )
        flat = (tr.cdiv(m * n, 1024),)
        swish_[flat](y, m * n, T=1024)
        mul_[flat](y, self.c, m * n, T=1024)
        return y


batch_size = 128
in_features = 32768
out_features = 32768
scaling_factor = 2.0


def get_inputs():
    return [th.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, scaling_factor]
