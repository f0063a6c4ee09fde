"""Qualcomm's Hexagon Tensor Processor (HTP): its compiler, its simulator, and phones."""
