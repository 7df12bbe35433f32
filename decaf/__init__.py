"""DeCaf for out-of-distribution node classification, and the interface that its baselines share.

Importing this package does not import torch.
"""

from decaf.algorithm import DeCaf
from decaf.errors import DivergedError, InputError
from decaf.method import Method, Needs, setting

__all__ = ["DeCaf", "DivergedError", "InputError", "Method", "Needs", "setting"]
