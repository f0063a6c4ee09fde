"""The networks, each written once in torch under its official checkpoint's key names.

Every `forward(first, last)` takes two N x 3 x H x W RGB tensors in 0..1, already padded, and
returns the tensors that its entry in `anvil.methods` names. These modules import torch.
"""
