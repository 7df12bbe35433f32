"""Graph attention without per-edge storage: the backward pass recomputes the weights.

Channel c belongs to head c mod `heads`, so a vector of one weight per head repeats along a row.
`h` has `stored_width` columns: all `width`, or one per channel, which the heads share and which get no
gradient. `scores` [2, nodes, heads] holds each node's term t as a target, then its term s as a source.

exp(LeakyReLU(t + s)) is the maximum of e^t e^s (the positive branch) and e^(0.2 t) e^(0.2 s) (the
negative branch), so an edge needs no exponential of its own. `source_terms` [nodes, 2, heads] holds both
factors of a source, relative to the maximum s. `target_terms` [rows, 4, heads] holds both factors of a
target, the reciprocal of its softmax denominator, and in the backward pass the dot product of its output and
its gradient. If the range of s is so wide that a factor could underflow, `is_factored` is false, and both
arrays hold exponents instead of factors, relative to each row's own maximum.
"""

from typing import Any

from numba.extending import register_jitable
from numpy import ndarray

from decaf.ops.constants import NEGATIVE_SLOPE
from decaf.ops.numba_kernels.compile import Kernel, specialize_task_kernel
from decaf.ops.numba_kernels.vectors import (
    PREFETCH_DISTANCE,
    exp,
    full,
    load,
    load_repeated,
    load_scalar,
    maximum,
    prefetch,
    reduce_sum,
    store,
    sum_groups,
    where_positive,
)

# The widest range of s for which the weights are factored.
MAX_FACTORED_RANGE = 40


@register_jitable
def _compute_weight(target: tuple[Any, Any], source: tuple[Any, Any], is_factored: bool) -> tuple[Any, Any]:
    """Return an edge's unnormalised weight and LeakyReLU's slope, from the two terms of each of its ends."""
    if is_factored:
        positive, negative = target[0] * source[0], target[1] * source[1]
        weight = maximum(positive, negative)
    else:
        positive, negative = target[0] + source[0], target[1] + source[1]
        weight = exp(maximum(positive, negative))
    return weight, where_positive(positive - negative, 1, NEGATIVE_SLOPE)


@specialize_task_kernel
def compute_scores(width: int, heads: int, stored_width: int) -> Kernel:
    """Write `scores`, and the maxima of s and of −s to extrema[task]."""

    def run(
        task: int, start: int, stop: int, h: ndarray, attention: ndarray, scores: ndarray, extrema: ndarray
    ) -> None:
        max_source, max_negated_source = full(-1e30, heads), full(-1e30, heads)
        for i in range(start, stop):
            row = load_repeated(h, i * stored_width, stored_width, width)
            source = sum_groups(row * load(attention, width, width), heads)
            store(scores, i * heads, sum_groups(row * load(attention, 0, width), heads))
            store(scores, (len(h) + i) * heads, source)
            max_source, max_negated_source = (
                maximum(max_source, source),
                maximum(max_negated_source, source * -1),
            )
        store(extrema, 2 * task * heads, max_source)
        store(extrema, (2 * task + 1) * heads, max_negated_source)

    return run


@specialize_task_kernel
def compute_source_terms(heads: int) -> Kernel:
    """Write `source_terms`."""

    def run(
        task: int, start: int, stop: int,
        is_factored: bool, scores: ndarray, max_source: ndarray, source_terms: ndarray,
    ) -> None:  # fmt: skip
        for j in range(start, stop):
            positive = load(scores, (len(source_terms) + j) * heads, heads)
            negative = positive * NEGATIVE_SLOPE
            if is_factored:
                positive -= load(max_source, 0, heads)
                positive, negative = exp(positive), exp(positive * NEGATIVE_SLOPE)
            store(source_terms, 2 * j * heads, positive)
            store(source_terms, (2 * j + 1) * heads, negative)

    return run


@specialize_task_kernel
def aggregate_messages(width: int, heads: int, stored_width: int, is_factored: bool) -> Kernel:
    """Write `out` and the first three `target_terms`. An item is an output row."""

    def run(
        task: int, start: int, stop: int, indptr: ndarray, indices: ndarray, gates: ndarray, loops: bool,
        rows: ndarray, h: ndarray, scores: ndarray, max_source: ndarray, source_terms: ndarray,
        target_terms: ndarray, out: ndarray,
    ) -> None:  # fmt: skip
        for r in range(start, stop):
            i = load_scalar(rows, r) if len(rows) else r
            first, end = load_scalar(indptr, i), load_scalar(indptr, i + 1)
            target, row_max_source = load(scores, i * heads, heads), load(max_source, 0, heads)
            if not is_factored:
                row_max_source = full(-1e30, heads)
                for e in range(first - loops, end):
                    j = i if e < first else load_scalar(indices, e)
                    row_max_source = maximum(row_max_source, load(source_terms, 2 * j * heads, heads))
            # LeakyReLU is monotonic, so the maximum source term gives the maximum logit.
            logit = target + row_max_source
            max_logit = maximum(logit, logit * NEGATIVE_SLOPE)
            if is_factored:
                target_positive, target_negative = (
                    exp(logit - max_logit),
                    exp(logit * NEGATIVE_SLOPE - max_logit),
                )
            else:
                target_positive, target_negative = target - max_logit, target * NEGATIVE_SLOPE - max_logit
            row, denominator = full(0, width), full(0, heads)
            last_entry = (end if len(rows) else len(indices)) - 1
            for e in range(first - loops, end):
                if e + PREFETCH_DISTANCE <= last_entry:
                    ahead = load_scalar(indices, e + PREFETCH_DISTANCE)
                    prefetch(h, ahead * stored_width, stored_width)
                    prefetch(source_terms, 2 * ahead * heads, heads)
                j = i if e < first else load_scalar(indices, e)
                source = (
                    load(source_terms, 2 * j * heads, heads),
                    load(source_terms, (2 * j + 1) * heads, heads),
                )
                weight, _ = _compute_weight((target_positive, target_negative), source, is_factored)
                denominator += weight
                if len(gates) and e >= first:
                    weight *= load_scalar(gates, e)
                row += load_repeated(h, j * stored_width, stored_width, width) * weight
            reciprocal = where_positive(denominator, full(1, heads) / denominator, 0)
            store(target_terms, 4 * r * heads, target_positive)
            store(target_terms, (4 * r + 1) * heads, target_negative)
            store(target_terms, (4 * r + 2) * heads, reciprocal)
            store(out, r * width, row * reciprocal)

    return run


@specialize_task_kernel
def compute_output_products(width: int, heads: int) -> Kernel:
    """Write the last of the `target_terms`."""

    def run(task: int, start: int, stop: int, out: ndarray, grad: ndarray, target_terms: ndarray) -> None:
        for r in range(start, stop):
            product = load(grad, r * width, width) * load(out, r * width, width)
            store(target_terms, (4 * r + 3) * heads, sum_groups(product, heads))

    return run


@specialize_task_kernel
def backpropagate_sources(width: int, heads: int, is_factored: bool) -> Kernel:
    """Write the gradients through the messages and through s, and each task's part of the gradient of t.

    `indptr` and `indices` are the transposed structure, and `gates` and `gates_grad` are in its order.
    A task covers the sources from boundaries[task] to boundaries[task + 1].
    """
    term_count = 4 * heads

    def run(
        task: int, start: int, stop: int, boundaries: ndarray, indptr: ndarray, indices: ndarray,
        gates: ndarray, h: ndarray, attention: ndarray, source_terms: ndarray, target_terms: ndarray,
        grad: ndarray, h_grad: ndarray, gates_grad: ndarray, target_grads: ndarray, attention_grads: ndarray,
    ) -> None:  # fmt: skip
        base, attention_grad = task * len(grad) * heads, full(0, width)
        for r in range(len(grad)):
            store(target_grads, base + r * heads, full(0, heads))
        for j in range(load_scalar(boundaries, task), load_scalar(boundaries, task + 1)):
            source = load(source_terms, 2 * j * heads, heads), load(source_terms, (2 * j + 1) * heads, heads)
            row = load(h, j * width, width)
            row_grad, source_grad = full(0, width), full(0, heads)
            for e in range(load_scalar(indptr, j), load_scalar(indptr, j + 1)):
                ahead = load_scalar(indices, min(e + PREFETCH_DISTANCE, len(indices) - 1))
                prefetch(grad, ahead * width, width)
                prefetch(target_terms, 4 * ahead * heads, term_count)
                prefetch(target_grads, base + ahead * heads, heads)
                r = load_scalar(indices, e)
                target = (
                    load(target_terms, 4 * r * heads, heads),
                    load(target_terms, (4 * r + 1) * heads, heads),
                )
                weight, slope = _compute_weight(target, source, is_factored)
                weight *= load(target_terms, (4 * r + 2) * heads, heads)
                out_grad = load(grad, r * width, width)
                weight_grad, gated_weight = sum_groups(out_grad * row, heads), weight
                if len(gates):
                    if len(gates_grad):
                        gates_grad[e] = reduce_sum(weight * weight_grad)
                    weight_grad *= load_scalar(gates, e)
                    gated_weight *= load_scalar(gates, e)
                row_grad += out_grad * gated_weight
                logit_grad = weight * slope * (weight_grad - load(target_terms, (4 * r + 3) * heads, heads))
                source_grad += logit_grad
                offset = base + r * heads
                store(target_grads, offset, load(target_grads, offset, heads) + logit_grad)
            store(h_grad, j * width, row_grad + load(attention, width, width) * source_grad)
            attention_grad += row * source_grad
        store(attention_grads, task * width, attention_grad)

    return run


@specialize_task_kernel
def backpropagate_targets(width: int, heads: int) -> Kernel:
    """Add the gradient through t to `h_grad`, and write attention_grads[task]. Tasks must not share a row."""

    def run(
        task: int, start: int, stop: int, rows: ndarray, h: ndarray, attention: ndarray,
        target_grads: ndarray, h_grad: ndarray, attention_grads: ndarray,
    ) -> None:  # fmt: skip
        attention_grad = full(0, width)
        for r in range(start, stop):
            i, target_grad = load_scalar(rows, r) if len(rows) else r, load(target_grads, r * heads, heads)
            store(h_grad, i * width, load(h_grad, i * width, width) + load(attention, 0, width) * target_grad)
            attention_grad += load(h, i * width, width) * target_grad
        store(attention_grads, task * width, attention_grad)

    return run


@specialize_task_kernel
def backpropagate_shared(width: int, heads: int, stored_width: int, is_factored: bool) -> Kernel:
    """Write the gradient of t, and each task's part of that of s, for an `h` that the heads share.

    Also add to `gates_grad`. Unless that is empty, tasks must not share a row.
    """

    def run(
        task: int, start: int, stop: int, indptr: ndarray, indices: ndarray, gates: ndarray, loops: bool,
        rows: ndarray, h: ndarray, source_terms: ndarray, target_terms: ndarray, out: ndarray, grad: ndarray,
        gates_grad: ndarray, target_grads: ndarray, source_grads: ndarray,
    ) -> None:  # fmt: skip
        base = task * len(h) * heads
        for j in range(len(h)):
            store(source_grads, base + j * heads, full(0, heads))
        for r in range(start, stop):
            i = load_scalar(rows, r) if len(rows) else r
            first, target_grad = load_scalar(indptr, i), full(0, heads)
            target = load(target_terms, 4 * r * heads, heads), load(target_terms, (4 * r + 1) * heads, heads)
            out_grad = load(grad, r * width, width) * load(target_terms, (4 * r + 2) * heads, heads)
            output_product = sum_groups(out_grad * load(out, r * width, width), heads)
            end = load_scalar(indptr, i + 1)
            last_entry = (end if len(rows) else len(indices)) - 1
            for e in range(first - loops, end):
                if e + PREFETCH_DISTANCE <= last_entry:
                    ahead = load_scalar(indices, e + PREFETCH_DISTANCE)
                    prefetch(h, ahead * stored_width, stored_width)
                    prefetch(source_terms, 2 * ahead * heads, heads)
                    prefetch(source_grads, base + ahead * heads, heads)
                j = i if e < first else load_scalar(indices, e)
                source = (
                    load(source_terms, 2 * j * heads, heads),
                    load(source_terms, (2 * j + 1) * heads, heads),
                )
                weight, slope = _compute_weight(target, source, is_factored)
                row = load_repeated(h, j * stored_width, stored_width, width)
                weight_grad = sum_groups(out_grad * row, heads)
                if len(gates) and e >= first:
                    if len(gates_grad):
                        gates_grad[e] += reduce_sum(weight * weight_grad)
                    weight_grad *= load_scalar(gates, e)
                logit_grad = weight * slope * (weight_grad - output_product)
                target_grad += logit_grad
                offset = base + j * heads
                store(source_grads, offset, load(source_grads, offset, heads) + logit_grad)
            store(target_grads, r * heads, target_grad)

    return run
