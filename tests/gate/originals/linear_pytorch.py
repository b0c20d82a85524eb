import torch


class Model(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear = torch.nn.Linear(inputs, outputs)
        self.scale = torch.nn.Parameter(torch.ones(outputs))

    def forward(self, x):
        return torch.nn.functional.leaky_relu(self.linear(x) * self.scale, 0.1)
