"""The half of LPIPS that looks at one image."""

import warnings

import lpips
import torch
from torch import Tensor, nn


class Embedding(nn.Module):
    """Features scaled so that LPIPS is the sum, over layers, of their mean squared distance."""

    def __init__(self, backbone: str, state: dict[str, Tensor]) -> None:
        super().__init__()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # lpips calls torchvision by deprecated names
            self.model = lpips.LPIPS(net=backbone, pnet_rand=True, verbose=False)
        # The backbone is random until here. A missing key raises, so none of it can stay so.
        keys = self.model.net.state_dict()
        self.model.net.load_state_dict({k: state["features." + k.partition(".")[2]] for k in keys})
        self.eval().requires_grad_(False)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        layers = self.model.net(self.model.scaling_layer(image * 2 - 1))
        # The heads' weights are never negative, so their roots can move inside the square.
        return tuple(
            layer
            / (torch.sqrt((layer * layer).sum(1, keepdim=True)) + 1e-10)
            * head.model[-1].weight.sqrt()
            for layer, head in zip(layers, self.model.lins, strict=True)
        )
