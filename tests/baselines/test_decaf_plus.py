import torch

from baselines import DeCafPlus
from tests.fixtures import SMALL_SETTINGS, create_community_data


def test_the_pool_favours_the_features_when_the_edges_are_noise():
    data = create_community_data(nodes=600, noise=0.5)
    data.edge_index = torch.randint(600, (2, 3000), generator=torch.Generator().manual_seed(0))
    method = DeCafPlus(**SMALL_SETTINGS, epochs=60, lr=0.01).fit(data)
    (features, *others), _ = method.nets["pool"].parameters()
    assert features > 3 * max(others) and min(others) >= 0
    assert (method.predict(data) == data.y)[data.test_mask].float().mean() > 0.95
