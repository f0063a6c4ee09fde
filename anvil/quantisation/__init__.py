"""Lower precisions: their names, calibration, and the integer and FP16 forms of a graph."""
