"""The base class of autograd functions whose backward pass is a kernel."""

from __future__ import annotations

from typing import Any

import torch
from torch.autograd import Function

from decaf.errors import FallbackError


class FirstOrderFunction(Function):
    """A function whose gradient cannot be differentiated, and that raises under `create_graph=True`.

    `once_differentiable` is not enough: it lets such a gradient pass silently for a constant.
    """

    def __init_subclass__(cls) -> None:
        backward = cls.backward

        def checked_backward(ctx: Any, *grads: Any) -> Any:
            if torch.is_grad_enabled():
                raise FallbackError("the kernels have no second derivatives")
            return backward(ctx, *grads)

        cls.backward = staticmethod(checked_backward)  # type: ignore[method-assign,assignment]
