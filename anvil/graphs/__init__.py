"""ONNX graphs: exporting them from torch, editing them, and looking inside them."""

OPERATOR_GROUPS = {
    "conv": {"Conv", "ConvTranspose"},
    "act": {"Relu", "PRelu", "LeakyRelu", "Sigmoid", "Clip"},
    "add": {"Add", "Sub"},
    "resize": {"Resize"},
    "warp": {"GridSample"},
}
