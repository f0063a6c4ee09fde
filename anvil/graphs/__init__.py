"""ONNX graphs for the CPU: exported from torch, rewritten for speed, rounded to FP16 or INT8."""

# Part of every cached graph's key and of every score's. Raise it when any graph would change.
GRAPH_VERSION = 1
