"""The other implementations of our backbones, from stock PyG to hand-tuned torch."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.util import find_spec

from benchmark.speed.peers.dgl_model import DGLModel
from benchmark.speed.peers.model import PeerModel
from benchmark.speed.peers.pyg_model import PyGCSRModel, PyGEdgeIndexModel, PyGSparseFeatureModel
from benchmark.speed.peers.tuned_model import TunedTorchModel


@dataclass(frozen=True)
class Peer:
    """A model implementation and the way it is executed.

    Attributes:
        is_stock: whether it is what the library's examples do, rather than what a skilled user would write.
        is_compiled: whether it runs under `torch.compile`.
        is_captured: whether its step and validation are replayed as CUDA graphs.
    """

    name: str
    model_class: type[PeerModel]
    is_stock: bool = False
    is_compiled: bool = False
    is_captured: bool = False


PEERS = (
    Peer("PyG edge_index", PyGEdgeIndexModel, is_stock=True),
    Peer("PyG CSR", PyGCSRModel, is_stock=True),
    Peer("DGL", DGLModel, is_stock=True),
    Peer("PyG sparse features", PyGSparseFeatureModel),
    Peer("Tuned torch", TunedTorchModel),
    Peer("PyG CUDA graphs", PyGEdgeIndexModel, is_captured=True),
    Peer("Tuned torch CUDA graphs", TunedTorchModel, is_captured=True),
    Peer("PyG compile", PyGEdgeIndexModel, is_compiled=True),
    Peer("PyG compile CUDA graphs", PyGEdgeIndexModel, is_compiled=True, is_captured=True),
)


def select_peers(is_cuda: bool) -> list[Peer]:
    """Return the peers that apply to the device and whose library is installed."""
    peers = [peer for peer in PEERS if peer.model_class is not DGLModel or find_spec("dgl")]
    return [peer for peer in peers if is_cuda or not (peer.is_compiled or peer.is_captured)]
