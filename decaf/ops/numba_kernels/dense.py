"""Dense matrix products. A kernel covers the columns [first_column, end_column), `lanes` at a time."""

from numpy import ndarray

from decaf.ops.numba_kernels.compile import DENSE_LANES, Kernel, specialize_task_kernel
from decaf.ops.numba_kernels.vectors import full, load, load_scalar, prefetch, reduce_sum, store


def get_tile_rows(lanes: int) -> int:
    """Return how many output rows share each load of the right factor: as many as the registers hold."""
    return 6 if lanes <= DENSE_LANES else 4


@specialize_task_kernel
def multiply_matrices(lanes: int) -> Kernel:
    """out[q] = a[:, part q] b[part q], for an even partition of the inner axis into len(out) parts.

    a[i, p] is at offset i · row_stride + p · inner_stride, so `a` may be a transpose. An item is a tile of
    rows in one part. The inner sum proceeds in chunks of `chunk_size`, which keep b in the cache.
    With `upper`, blocks that lie wholly below the diagonal are not written.
    """
    tile_rows = get_tile_rows(lanes)

    def run(
        task: int, start: int, stop: int, a: ndarray, row_stride: int, inner_stride: int, chunk_size: int,
        upper: bool, b: ndarray, out: ndarray, first_column: int, end_column: int,
    ) -> None:  # fmt: skip
        part_count, row_count, width = out.shape
        tile_count, last_row = (row_count + tile_rows - 1) // tile_rows, row_count - 1
        while start < stop:
            part = start // tile_count
            first_tile, end_tile = start - part * tile_count, min(stop - part * tile_count, tile_count)
            part_start, part_stop = len(b) * part // part_count, len(b) * (part + 1) // part_count
            for chunk_start in range(part_start, part_stop, chunk_size):
                for i0 in range(first_tile * tile_rows, end_tile * tile_rows, tile_rows):
                    # A tile that extends past the end repeats the last row.
                    i1, i2, i3 = min(i0 + 1, last_row), min(i0 + 2, last_row), min(i0 + 3, last_row)
                    i4, i5 = min(i0 + 4, last_row), min(i0 + 5, last_row)
                    for column in range(first_column, end_column, lanes):
                        if upper and column + lanes <= i0:
                            continue
                        c = part * row_count * width + column
                        s0 = s1 = s2 = s3 = s4 = s5 = full(0, lanes)
                        if chunk_start > part_start:
                            s0, s1 = load(out, i0 * width + c, lanes), load(out, i1 * width + c, lanes)
                            s2, s3 = load(out, i2 * width + c, lanes), load(out, i3 * width + c, lanes)
                            s4, s5 = load(out, i4 * width + c, lanes), load(out, i5 * width + c, lanes)
                        for p in range(chunk_start, min(chunk_start + chunk_size, part_stop)):
                            row, offset = load(b, p * width + column, lanes), p * inner_stride
                            prefetch(a, i0 * row_stride + offset + 32, 1)
                            s0 += row * load_scalar(a, i0 * row_stride + offset)
                            s1 += row * load_scalar(a, i1 * row_stride + offset)
                            s2 += row * load_scalar(a, i2 * row_stride + offset)
                            s3 += row * load_scalar(a, i3 * row_stride + offset)
                            s4 += row * load_scalar(a, i4 * row_stride + offset)
                            s5 += row * load_scalar(a, i5 * row_stride + offset)
                        store(out, i0 * width + c, s0)
                        store(out, i1 * width + c, s1)
                        store(out, i2 * width + c, s2)
                        store(out, i3 * width + c, s3)
                        if tile_rows == 6:  # Otherwise s4 and s5 are dead code.
                            store(out, i4 * width + c, s4)
                            store(out, i5 * width + c, s5)
            start = (part + 1) * tile_count

    return run


@specialize_task_kernel
def multiply_batches(lanes: int) -> Kernel:
    """out[i] = matrices[i] vectors[i], for vectors of `lanes` elements."""

    def run(task: int, start: int, stop: int, matrices: ndarray, vectors: ndarray, out: ndarray) -> None:
        for i in range(start, stop):
            vector = load(vectors, i * lanes, lanes)
            for c in range(out.shape[1]):
                out[i, c] = reduce_sum(load(matrices, (i * out.shape[1] + c) * lanes, lanes) * vector)

    return run


@specialize_task_kernel
def backpropagate_batches(lanes: int) -> Kernel:
    """Write the gradients of both factors of `multiply_batches`."""

    def run(
        task: int, start: int, stop: int,
        matrices: ndarray, vectors: ndarray, grad: ndarray, matrices_grad: ndarray, vectors_grad: ndarray,
    ) -> None:  # fmt: skip
        for i in range(start, stop):
            vector, vector_grad = load(vectors, i * lanes, lanes), full(0, lanes)
            for c in range(grad.shape[1]):
                offset = (i * grad.shape[1] + c) * lanes
                vector_grad += load(matrices, offset, lanes) * grad[i, c]
                store(matrices_grad, offset, vector * grad[i, c])
            store(vectors_grad, i * lanes, vector_grad)

    return run
