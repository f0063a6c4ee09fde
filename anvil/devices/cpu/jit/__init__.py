"""Running a graph in loops that Numba compiles for this CPU.

Note [Blocks and planes]: a convolution writes its channels in blocks of 16, with a pixel's 16
values side by side, so that one vector holds them. Everything else works on planes, one for each
channel, as NumPy and OpenCV want them. A tensor is only a list of where its channels lie, so
slicing and joining copy nothing.
"""
