"""A lock-free scheduler in native code, through which threads share the tasks of one kernel call.

The calling thread publishes a job in `state`, an int64 array, and then claims tasks like any worker
thread. It waits only for tasks that have been claimed, so a job also ends if no worker is running.
Numba's `parallel=True` is not used: it multiplies the compile time, its reductions depend on the thread
count, and without TBB it is unsafe either after a fork or under concurrent calls.
"""

import functools
import hashlib
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy import ndarray

from decaf.ops.numba_kernels.compile import Kernel, call_external, compile_kernel, define_intrinsic

# Indices into `state`. The two counters have cache lines of their own. A `fenv_t` fills the last fields.
_UNCLAIMED_COUNT, _FINISHED_COUNT = 0, 16
WORKER_COUNT, _TASK_COUNT, _ITEM_COUNT, _ENTRY_POINT, _ARGUMENTS, _FLOAT_ENVIRONMENT = range(32, 38)
STATE_LENGTH = 64

# A worker polls this many times for the next job, which takes a few milliseconds, before it sleeps.
_POLL_COUNT = 5000
# The calling thread spins this often for the last tasks before it yields, which can cost it a time slice.
_SPIN_COUNT = 500_000
_YIELD_FUNCTION = "SwitchToThread" if sys.platform == "win32" else "sched_yield"

_INT64 = ir.IntType(64)
# The address of the job's arguments, then `task`, `start` and `stop`.
_ENTRY_POINT_TYPE = ir.FunctionType(ir.VoidType(), [_INT64] * 4)


def _emit_field_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]]
    )


@define_intrinsic
def _store_atomic(_: Any, state: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _emit_field_pointer(context, builder, signature, arguments)
        builder.store_atomic(arguments[2], pointer, "release", 8)

    return types.void(state, types.int64, types.int64), generate


@define_intrinsic
def _load_atomic(_: Any, state: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load_atomic(_emit_field_pointer(context, builder, *call), "acquire", 8)

    return types.int64(state, types.int64), generate


@define_intrinsic
def _save_float_environment(_: Any, state: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return call_external(
            builder, "fegetenv", cgutils.int32_t, _emit_field_pointer(context, builder, *call)
        )

    return types.int32(state, types.int64), generate


@define_intrinsic
def _yield_core(_: Any) -> Any:
    return types.int32(), lambda _, builder, *__: call_external(builder, _YIELD_FUNCTION, cgutils.int32_t)


@define_intrinsic
def _bind_arguments(_: Any, kernel_address: Any, kernel_arguments: Any) -> Any:
    """Copy a call to the stack. Return the addresses of a function that makes it, and of the copy."""
    parameter_types = (types.int64, types.int64, types.int64, *kernel_arguments)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        call = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, arguments))
        entry_point = ir.Function(builder.module, _ENTRY_POINT_TYPE, "enter_kernel")
        entry_point.linkage = "internal"
        body = ir.IRBuilder(entry_point.append_basic_block())
        address, values = cgutils.unpack_tuple(
            body, body.load(body.inttoptr(entry_point.args[0], call.type)), 2
        )
        kernel_type = context.call_conv.get_function_type(types.none, parameter_types)
        context.call_conv.call_function(
            body,
            body.inttoptr(address, kernel_type.as_pointer()),
            types.none,
            parameter_types,
            [*entry_point.args[1:], *cgutils.unpack_tuple(body, values, len(kernel_arguments))],
        )
        body.ret_void()
        return cgutils.pack_array(builder, [builder.ptrtoint(value, _INT64) for value in (entry_point, call)])

    return types.UniTuple(types.int64, 2)(types.int64, kernel_arguments), generate


@define_intrinsic
def _run_next_task(_: Any, state: Any) -> Any:
    """Claim a task and run it. Return whether one was left."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def get_pointer(index: int) -> Any:
            return _emit_field_pointer(context, builder, signature, (arguments[0], _INT64(index)))

        unclaimed_count = builder.atomic_rmw("sub", get_pointer(_UNCLAIMED_COUNT), _INT64(1), "acq_rel")
        is_claimed = builder.icmp_signed(">", unclaimed_count, _INT64(0))
        with builder.if_then(is_claimed):
            # The job cannot end, and so its fields cannot change, until this task has finished.
            task_count, item_count, entry_point, call = (
                builder.load(get_pointer(index))
                for index in (_TASK_COUNT, _ITEM_COUNT, _ENTRY_POINT, _ARGUMENTS)
            )
            task = builder.sub(task_count, unclaimed_count)
            start, stop = (
                builder.sdiv(builder.mul(item_count, index), task_count)
                for index in (task, builder.add(task, _INT64(1)))
            )
            # Every thread rounds and flushes denormals as the calling thread does.
            call_external(builder, "fesetenv", cgutils.int32_t, get_pointer(_FLOAT_ENVIRONMENT))
            builder.call(
                builder.inttoptr(entry_point, _ENTRY_POINT_TYPE.as_pointer()), [call, task, start, stop]
            )
            builder.atomic_rmw("add", get_pointer(_FINISHED_COUNT), _INT64(1), "acq_rel")
        return is_claimed

    return types.boolean(state), generate


@functools.cache
def compile_launcher(argument_types: tuple[Any, ...]) -> Kernel:
    """Return the function that runs a job, for every kernel whose further arguments have these types."""

    def launch(state: ndarray, kernel_address: int, task_count: int, item_count: int, arguments: Any) -> None:
        state[_ENTRY_POINT], state[_ARGUMENTS] = _bind_arguments(kernel_address, arguments)
        state[_TASK_COUNT], state[_ITEM_COUNT], state[_FINISHED_COUNT] = task_count, item_count, 0
        _save_float_environment(state, _FLOAT_ENVIRONMENT)
        _store_atomic(state, _UNCLAIMED_COUNT, task_count)
        while _run_next_task(state):
            pass
        spin_count = 0
        while _load_atomic(state, _FINISHED_COUNT) < task_count:
            spin_count += 1
            if spin_count > _SPIN_COUNT:
                _yield_core()

    digest = hashlib.sha256(repr(argument_types).encode()).hexdigest()[:16]
    launcher: Any = compile_kernel(launch, f"launch_{digest}", _nrt=False)
    launcher.compile((types.int64[::1], types.int64, types.int64, types.int64, types.Tuple(argument_types)))
    launcher.disable_compile()  # Arguments of other types must raise TypeError, not reach the kernel.
    return launcher


@compile_kernel
def serve_jobs(state: ndarray, worker_index: int) -> None:
    """Run tasks until none has been published for a while, or until this worker is surplus."""
    poll_count = 0
    while poll_count < _POLL_COUNT and worker_index < _load_atomic(state, WORKER_COUNT):
        if _load_atomic(state, _UNCLAIMED_COUNT) > 0:
            _run_next_task(state)
            poll_count = 0
        else:
            _yield_core()
            poll_count += 1
