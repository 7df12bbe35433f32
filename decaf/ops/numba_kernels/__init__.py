"""The kernels of the Numba backend. They take C-contiguous arrays and check no bounds.

An empty array stands for an absent argument, such as no weights or all rows. A kernel whose parameters
begin with `task, start, stop` is called through `thread_pool.run_tasks`.
"""
