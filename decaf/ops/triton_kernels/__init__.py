"""The Triton kernels, each beside the function that launches it.

Every floating-point sum has a fixed order, so results are bit-for-bit repeatable.
"""
