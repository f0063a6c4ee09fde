"""Lower precisions: their names, calibration, and the INT8 and FP16 forms of a graph."""
