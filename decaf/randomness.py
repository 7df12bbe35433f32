"""The random state of one run."""

from __future__ import annotations

from decaf.lazy import np, torch

_SEED_INCREMENT = 0x61C8864680B583EB  # 2^64 / φ², an odd number whose multiples are evenly spread.
_SEED_MASK = 2**62 - 1


class RandomState:
    """A private state of torch's default generators, which is in effect within `with` blocks.

    Each block continues the sequence of the previous one, and restores the caller's state on exit.
    """

    def __init__(self, seed: int, device: torch.device) -> None:
        self._device = device
        if device.type == "cuda":
            torch.cuda.init()  # Creates the default generators.
        self._cpu_state = torch.Generator().manual_seed(seed).get_state()
        # A CUDA graph replays with the generator that it captured, so concurrent runs cannot share one.
        self._cuda_state = torch.Generator(device).manual_seed(seed) if device.type == "cuda" else None

    def _swap_states(self, *_: object) -> None:
        cpu_state, self._cpu_state = self._cpu_state, torch.default_generator.get_state()
        torch.default_generator.set_state(cpu_state)
        if self._cuda_state is not None:
            generator = torch.cuda.default_generators[self._device.index]
            cuda_state, self._cuda_state = self._cuda_state, generator.graphsafe_get_state()
            generator.graphsafe_set_state(cuda_state)

    __enter__ = __exit__ = _swap_states


def seed_default_generators(seed: int, device: torch.device) -> None:
    """Seed the default generators of the CPU and of `device`, and of no other GPU."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


class SeedSequence:
    """Seeds for the sampling operators. The counter is a device tensor, so a replayed step advances it."""

    def __init__(self, rng: np.random.Generator, device: torch.device) -> None:
        self._counter = torch.tensor(int(rng.integers(_SEED_MASK)), device=device)

    def draw_seed(self) -> torch.Tensor:
        """Return the next seed as an int64 scalar on the device."""
        return self._counter.add_(_SEED_INCREMENT) & _SEED_MASK
