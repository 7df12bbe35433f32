"""The thread pool, and the operators when their kernels are split into several tasks."""

import multiprocessing
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from baselines import methods
from decaf import ops
from decaf.models import DeviceGraph
from decaf.ops.numba_backend.transpose import get_transpose
from decaf.ops.numba_kernels import thread_pool
from decaf.ops.numba_kernels.compile import compile_task_kernel
from decaf.ops.numba_kernels.scheduler import _load_atomic, _store_atomic, _yield_core
from decaf.ops.numba_kernels.thread_pool import run_tasks
from decaf.threads import use_cpu_threads
from decaf.training import Run, Trainer
from tests.fixtures import (
    CPU,
    assert_all_close,
    assert_same_model,
    compute_with_gradients,
    create_random_graph,
    create_short_method,
    create_task,
)

NODE_COUNT = 2100


@compile_task_kernel
def record_ranges(task, start, stop, visit_counts):
    for index in range(start, stop):
        visit_counts[index] += 1


@compile_task_kernel
def meet_at_barrier(task, start, stop, arrivals, values):
    """Wait for all tasks, up to a limit, and halve values[task] if they all ran at the same time."""
    _store_atomic(arrivals, task, 1)
    other = 0
    for _ in range(20_000_000):
        other += _load_atomic(arrivals, other)
        if other == len(arrivals):
            values[task] *= np.float32(0.5)
            break
        _yield_core()


def run_concurrent_tasks(thread_count, value=2.0):
    values = np.full(thread_count, value, np.float32)
    with use_cpu_threads(thread_count):
        run_tasks(meet_at_barrier, thread_count, thread_count, np.zeros(thread_count, np.int64), values)
    return values.tolist()


def test_tasks_run_concurrently_also_after_workers_have_slept():
    assert run_concurrent_tasks(3) == [1, 1, 1]
    time.sleep(0.1)
    assert run_concurrent_tasks(3) == [1, 1, 1]


def test_workers_flush_denormals_like_the_caller():
    smallest_normal = float(np.finfo(np.float32).tiny)
    assert run_concurrent_tasks(2, smallest_normal) == [smallest_normal / 2] * 2
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush denormals")
    try:
        values = np.full(2, smallest_normal, np.float32)
        with use_cpu_threads(2):
            run_tasks(meet_at_barrier, 2, 2, np.zeros(2, np.int64), values)
    finally:
        torch.set_flush_denormal(False)
    assert values.tolist() == [0, 0]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_forked_process_starts_its_own_workers():
    run_concurrent_tasks(2)
    process = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(run_concurrent_tasks(2) != [1, 1]), daemon=True
    )
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_concurrent_callers_visit_each_item_once_per_call():
    def count_visits(thread_count):
        visit_counts = np.zeros(1000, np.int64)
        with use_cpu_threads(thread_count):
            for call in range(300):
                run_tasks(record_ranges, 1 + call % 37, len(visit_counts), visit_counts)
        return set(visit_counts.tolist())

    with ThreadPoolExecutor(3) as executor:
        assert list(executor.map(count_visits, [2, 3, 16])) == [{300}] * 3


def test_argument_of_another_type_is_rejected():
    run_tasks(record_ranges, 1, 4, np.zeros(4, np.int64))
    with pytest.raises(TypeError):
        run_tasks(record_ranges, 1, 4, np.zeros(4, np.int8))


@pytest.fixture
def small_tasks(monkeypatch):
    """Split even small calls into many tasks."""
    monkeypatch.setattr(thread_pool, "_TASK_COST", 2**11)
    thread_pool.count_tasks.cache_clear()
    yield
    thread_pool.count_tasks.cache_clear()


def create_parameter(*shape):
    return torch.randn(shape).requires_grad_()


def create_random_matrix(row_count, column_count, density):
    matrix = sp.random_array(
        (row_count, column_count), density=density, format="csr", dtype=np.float32, random_state=0
    )
    return ops.CSRMatrix.from_scipy(matrix, CPU)


@pytest.fixture(scope="module")
def calls():
    """The arguments of each operator, large enough for partial sums."""
    torch.manual_seed(0)
    edges = DeviceGraph.from_graph(create_random_graph("dense", nodes=NODE_COUNT), CPU).edges
    h, gates, scale = (
        create_parameter(NODE_COUNT, 16),
        create_parameter(len(edges.indices)),
        torch.rand(NODE_COUNT),
    )
    rows, repeated_rows = torch.randperm(NODE_COUNT)[:900], torch.randint(5, (900,))
    attention, labels = create_parameter(2, 4, 4), torch.randint(3, (NODE_COUNT,))
    words = torch.randint(-(2**31), 2**31, (-(-NODE_COUNT // 32), NODE_COUNT), dtype=torch.int32)
    return {
        "matmul": (ops.matmul, h, create_parameter(16, 16)),
        "narrow matmul": (ops.matmul, h, create_parameter(16, 3)),
        "merged remainder": (ops.matmul, create_parameter(NODE_COUNT, 67), create_parameter(67, 67)),
        "gram": (ops.compute_gram_matrix, torch.randn(NODE_COUNT, 67)),
        "batched_matvec": (ops.batched_matvec, create_parameter(NODE_COUNT, 3, 16), h),
        "spmm": (ops.spmm, edges, h, None, scale, True),
        "gated spmm": (ops.spmm, edges, h, rows, scale, True, gates),
        "repeated rows spmm": (ops.spmm, edges, h, repeated_rows, scale, False, gates),
        "edited spmm": (ops.spmm, ops.drop_edges(edges, 0.3, torch.tensor(1)), h, rows, scale, True),
        "feature spmm": (ops.spmm, create_random_matrix(NODE_COUNT, 40, 0.2), create_parameter(40, 16)),
        "tiled spmm": (ops.spmm, create_random_matrix(500, 300, 0.3), create_parameter(300, 16)),
        "bit_matmul": (ops.bit_matmul, words, torch.randn(NODE_COUNT, 3), rows),
        "attention": (ops.graph_attention, edges, h, attention),
        "gated attention": (ops.graph_attention, edges, h, attention, rows, False, gates),
        "repeated rows attention": (ops.graph_attention, edges, h, attention, repeated_rows, True, gates),
        "shared attention": (
            ops.graph_attention,
            edges,
            torch.randn(NODE_COUNT, 4),
            attention,
            rows,
            True,
            gates,
        ),
        "gates": (ops.compute_edge_gates, edges, create_parameter(NODE_COUNT, 2)),
        "activation": (ops.bias_relu_dropout, h, create_parameter(16)),
        "cross_entropy": (ops.cross_entropy, create_parameter(NODE_COUNT, 3), labels, scale),
        "cosine": (ops.mean_cosine_similarity, h, torch.randn(NODE_COUNT, 16)),
    }


def compute_results(function, *arguments):
    inputs = [value for value in arguments if isinstance(value, torch.Tensor) and value.requires_grad]
    return compute_with_gradients(lambda: function(*arguments), inputs) if inputs else [function(*arguments)]


def test_split_operators_match_torch_and_ignore_thread_count(small_tasks, calls):
    for name, call in calls.items():
        serial = compute_results(*call)
        with ops.use_backend("torch"):
            assert_all_close(serial, compute_results(*call), 1e-3)
        for thread_count in (2, 3):
            with use_cpu_threads(thread_count):
                assert all(map(torch.equal, compute_results(*call), serial)), name


@pytest.mark.parametrize(
    ("name", "backbone"),
    [
        ("erm", "sgc"),
        ("erm", "h2gcn"),
        ("decaf", "gcn"),
        ("cit", "gcn"),
        ("flood", "gat"),
        ("stablegl", "gat"),
    ],
)
def test_trained_model_ignores_thread_count(small_tasks, name, backbone):
    task, models = create_task(nodes=NODE_COUNT), []
    for thread_count in (1, 2, 3):
        method = create_short_method(methods()[name], backbone=backbone, epochs=4)
        (run,) = Trainer(CPU, thread_count).train([Run(method, task)])
        assert run.error is None
        models.append(method)
    assert_same_model(models[1], models[0])
    assert_same_model(models[2], models[0])


def test_transpose_cache_is_keyed_by_row_values_and_bounded():
    matrix, rows = create_random_matrix(60, 60, 0.2), np.arange(50)
    first = get_transpose(matrix, rows, True, False)
    assert get_transpose(matrix, rows.copy(), True, False) is first
    for _ in range(20):
        rows[:] = (rows + 1) % 60
        indptr, indices, _ = get_transpose(matrix, rows, False, False)
        actual = sp.csr_array((np.ones(len(indices)), indices, indptr), shape=(60, 50)).toarray()
        assert np.array_equal(actual, matrix.to_dense()[rows].T != 0)
    assert get_transpose(matrix, np.arange(50), True, False) is not first
