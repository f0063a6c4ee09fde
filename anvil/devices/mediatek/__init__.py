"""MediaTek's AI Processing Unit (APU): TFLite files, run on LiteRT's CPU or on a phone."""
