"""Code that a portable file carries with it."""

from xeforge.source.snippets import Snippet

KERNEL_DEVICE = Snippet(
    "_kernel_device",
    ("os", "torch"),
    '''\
def _kernel_device(tensor=None):
    """Where kernels run: the tensor's own GPU, else whichever is present. The interpreter needs none."""
    device = torch.get_default_device() if tensor is None else tensor.device
    if device.type == "cpu" and os.environ.get("TRITON_INTERPRET") != "1":
        return torch.accelerator.current_accelerator(check_available=True) or device
    return device
''',
)

CAN_LAUNCH = Snippet(
    "_can_launch",
    ("os",),
    '''\
def _can_launch(device):
    """Whether Triton kernels run on this device."""
    return device.type != "cpu" or os.environ.get("TRITON_INTERPRET") == "1"
''',
)

BACKEND = Snippet(
    "_backend",
    ("torch",),
    '''\
def _backend(device):
    """The module that drives this device."""
    return {"cuda": torch.cuda, "xpu": torch.xpu}.get(device.type, torch.cpu)
''',
)

ONLY_ON = Snippet(
    "_only_on",
    ("torch",),
    '''\
def _only_on(backend, **options):
    """Launch options that other vendors' compilers refuse."""
    return options if backend.is_available() else {}
''',
)


def tanh(tl: str) -> Snippet:
    """For a file that calls Triton's language `tl`."""
    code = f'''\
@triton.jit
def _tanh(x):
    """Near zero the exponential form cancels, so a series serves there."""
    square = x * x
    series = x + x * square * (-1 / 3 + square * (2 / 15 + square * (-17 / 315 + square * (62 / 2835))))
    return {tl}.where(square < 0.0625, series, 1 - 2 / ({tl}.exp(2 * x) + 1))
'''
    return Snippet("_tanh", ("triton",), code)
