"""Graphs of ops, and their gradients. Only what ``__all__`` lists is public."""

from .glue import stop_gradient
from .graph import SameDiff
from .tracing import grad, value_and_grad
from .variable import SDVariable
from .views import shape_of

__all__ = ["SDVariable", "SameDiff", "grad", "shape_of", "stop_gradient", "value_and_grad"]
