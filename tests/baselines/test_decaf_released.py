import torch

from baselines import ReleasedDeCaf
from decaf.batch import compute_class_shares
from tests.fixtures import SMALL_SETTINGS, assert_all_close, create_community_data


def fit_on_classes(class_count):
    data = create_community_data()
    data.y = data.y.clamp(max=class_count - 1)
    return ReleasedDeCaf(**SMALL_SETTINGS, epochs=10, backgrounds=3).fit(data), data


def test_classes_are_weighted_unless_there_are_two():
    (binary, data), (multiclass, _) = fit_on_classes(2), fit_on_classes(3)
    assert_all_close([compute_class_shares(multiclass.train, 3)], [torch.full((3,), 1 / 3)])
    labels = data.y[data.train_mask]
    assert_all_close([compute_class_shares(binary.train, 2)], [labels.bincount() / len(labels)])


@torch.no_grad()
def test_binary_effects_are_on_the_odds():
    method, _ = fit_on_classes(2)
    (batch,), (g, h, e) = method.valid, method.nets["scm_a"].children()
    confounder, treatment = (
        method.nets["features_a"].embed(batch.features),
        method.model.embed(batch.view, batch.rows),
    )

    def compute_odds(treatment):
        logits = method.nets["m_a"](confounder) + g(confounder) + h(treatment) - g(confounder) * e(confounder)
        return (logits[:, 1] - logits[:, 0]).exp()

    shuffled = torch.stack(
        [compute_odds(treatment[order]) for order in method._draw_permutations(len(treatment))]
    )
    effect = method.estimate_effects(batch.view, batch.rows, method.choices["effect_space"]).neighbourhood
    assert_all_close([effect[:, 1] - effect[:, 0]], [compute_odds(treatment) - shuffled.mean(0)])
