"""Changing the frame rate or the speed of a video file.

Note [Flicker]: original and interpolated frames alternate, so any systematic difference between
them flickers. Originals stay in YUV. Interpolated frames come from 8-bit RGB, by a conversion that
is the inverse of the one into it, and get back what RGB could not hold wherever both originals
agree.
"""
