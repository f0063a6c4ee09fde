"""The half of DISTS that looks at one image: VGG16, with L2 pooling in place of the maximum."""

import torch
from torch import Tensor, nn

_STAGES = (0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)
"""torchvision's numbers for the convolutions."""
_WIDTHS = 64, 128, 256, 512, 512
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class _L2Pooling(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mean = nn.Conv2d(channels, channels, 3, 2, 1, groups=channels, bias=False)
        window = torch.tensor([0.25, 0.5, 0.25])
        self.mean.weight.data.copy_(torch.outer(window, window))

    def forward(self, layer: Tensor) -> Tensor:
        return torch.sqrt(self.mean(layer * layer) + 1e-12)


class Features(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, state: dict[str, Tensor]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(_MEAN).view(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor(_DEVIATION).view(1, 3, 1, 1))
        self.stages, channels = nn.ModuleList(), 3
        for numbers, width in zip(_STAGES, _WIDTHS, strict=True):
            stage = nn.Sequential(_L2Pooling(channels)) if self.stages else nn.Sequential()
            for number in numbers:
                # It is random until it is loaded. A missing key raises, so none can stay so.
                convolution, channels = nn.Conv2d(channels, width, 3, padding=1), width
                parts = {name: state[f"features.{number}.{name}"] for name in ("weight", "bias")}
                convolution.load_state_dict(parts)
                stage.extend([convolution, nn.ReLU(inplace=True)])
            self.stages.append(stage)
        self.eval().requires_grad_(False)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        layers = [(image - self.mean) / self.deviation]
        for stage in self.stages:
            layers.append(stage(layers[-1]))
        return image * 1, *layers[1:]  # a graph's output cannot be its input
