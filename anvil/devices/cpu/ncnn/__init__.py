"""FP32 graphs for ncnn, whose Winograd convolutions need a third of the multiplications."""
