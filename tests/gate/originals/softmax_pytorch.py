import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.softmax(-1)
