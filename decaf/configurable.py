"""The declarative part of a method: its name, settings, search and requirements."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, ClassVar, dataclass_transform

from decaf.errors import InputError, resolve_name
from decaf.settings import BACKBONES, SettingSpec, Value, create_grid, setting

_NOT_SETTINGS = ("backbone", "seed", "device")
_SHARED_AXES = ("hidden", "lr")
_SEED = SettingSpec(0, high=2**32 - 1)

# The scores that selection can use, with their titles.
METRICS = {
    "macro_f1": "macro-F1",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
}


def get_headline_metric(settings: Mapping[str, Value]) -> str:
    """Return the score that reports lead with, for a method with these `settings`."""
    return metric if (metric := str(settings.get("metric"))) in METRICS else "macro_f1"


@dataclass(frozen=True)
class Needs:
    """A method's requirements, as in the paper's Table 6."""

    environments: bool = False
    augmentation: bool = False
    test_inputs: bool = False
    test_time_training: bool = False


@dataclass_transform(kw_only_default=True, eq_default=False)
@dataclass(kw_only=True, eq=False)
class Configurable:
    """Every subclass is a dataclass, and its annotated fields are its settings.

    Raise `revision` whenever a change alters the method's numbers: records of other revisions
    are then left out of its cells.

    Args:
        hidden: the width of the embedding.
        heads: GAT's attention heads.
        dropout: the rate after each activation.
        lr, weight_decay: Adam's learning rate and L2 coefficient.
        epochs: the epoch limit of each stage.
        patience: early stopping's timeout in epochs; 0 disables it.
        eval_every: the epochs between validations.
        balance: weight each node by the inverse size of its class.
        metric: the validation score that selection uses. `auto` is macro-F1, or with `balance`
            balanced accuracy.
    """

    name: ClassVar[str] = ""
    title: ClassVar[str] = ""
    revision: ClassVar[int] = 1
    citation: ClassVar[str] = ""
    caveat: ClassVar[str] = ""
    needs: ClassVar[Needs] = Needs()
    uses_backbone: ClassVar[bool] = True

    backbone: str = "gcn"
    seed: int = 0
    device: str = "auto"

    hidden: int = setting(64, standard=(64, 128), paper=(64, 8, 16, 32, 128), low=1, high=4096)
    heads: int = setting(8, paper=(8, 4), low=1)
    dropout: float = setting(0.5, high=0.99)
    lr: float = setting(0.005, standard=(0.005, 0.01))
    weight_decay: float = setting(1e-5)
    epochs: int = setting(2000, low=1)
    patience: int = setting(200)
    eval_every: int = setting(5, low=1)
    balance: bool = setting(False)
    metric: str = setting("auto", choices=("auto", *METRICS))

    def __init_subclass__(cls) -> None:
        inherited = {
            name
            for base in cls.__bases__
            if issubclass(base, Configurable)
            for name in base.get_setting_specs()
        }
        for name in inherited & cls.__dict__.keys() - inspect.get_annotations(cls).keys():
            raise InputError(f"{cls.__name__}.{name} overrides a setting, so it needs a type annotation.")
        dataclass(cls, kw_only=True, eq=False)  # type: ignore[call-overload]
        if "name" in cls.__dict__ and "title" not in cls.__dict__:
            cls.title = cls.name

    def __post_init__(self) -> None:
        self.backbone = resolve_name(self.backbone, BACKBONES, "backbone")
        self.seed = int(_SEED.parse("seed", self.seed))
        for name, spec in self.get_setting_specs().items():
            setattr(self, name, spec.parse(name, getattr(self, name)))
        if self.uses_backbone and self.backbone == "gat" and self.hidden % self.heads:
            raise InputError(f"GAT cannot split hidden={self.hidden} evenly among heads={self.heads}.")

    @classmethod
    def get_setting_specs(cls) -> dict[str, SettingSpec]:
        """Return each setting's specification. A plain default that overrides a setting keeps its limits."""
        return dict(cls._collect_setting_specs())

    @classmethod
    @functools.cache
    def _collect_setting_specs(cls) -> dict[str, SettingSpec]:
        specs: dict[str, SettingSpec] = {}
        for owner in reversed(cls.__mro__):
            for field in dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ():
                if (name := field.name) in _NOT_SETTINGS or name not in inspect.get_annotations(owner):
                    continue
                if "setting" in field.metadata:
                    specs[name] = field.metadata["setting"]
                elif isinstance(field.default, Value):
                    inherited = specs.get(name, SettingSpec(field.default, low=-float("inf")))
                    specs[name] = dataclasses.replace(inherited, default=field.default, standard=(), paper=())
        return specs

    @property
    def settings(self) -> dict[str, Value]:
        """The value of every setting."""
        return {name: getattr(self, name) for name in self.get_setting_specs()}

    @classmethod
    def get_candidates(cls, search: str, backbone: str, fixed: Mapping[str, Any]) -> list[dict[str, Value]]:
        """Return the complete settings of each candidate of a search.

        `paper` tries every combination. `standard` gives all methods the same combinations of the shared
        axes, `hidden` and `lr`, and pairs them in order with the combinations of the method's own axes,
        repeating the shorter list.

        Args:
            search: `none`, `standard` or `paper`.
            fixed: settings that are excluded from the search.
        """
        specs = cls.get_setting_specs()
        fixed = {resolve_name(name, specs, f"setting of {cls.name}"): value for name, value in fixed.items()}
        unused = () if cls.uses_backbone and backbone == "gat" else ("heads",)
        axes = {name: spec for name, spec in specs.items() if name not in (*fixed, *unused)}
        if search == "standard":
            shared_axes = {name: axes.pop(name) for name in _SHARED_AXES if name in axes}
            shared, specific = create_grid(shared_axes, search), create_grid(axes, search)
            pairs = islice(zip(cycle(shared), cycle(specific)), max(len(shared), len(specific)))
            points = [shared_point | specific_point for shared_point, specific_point in pairs]
        else:
            points = create_grid(axes, search)
        return [cls(backbone=backbone, **point, **fixed).settings for point in points]  # type: ignore[arg-type]

    @classmethod
    def get_unsupported_reason(cls, environment_count: int) -> str | None:
        """Return why the method cannot train on `environment_count` environments, or None if it can."""
        if cls.needs.environments and environment_count < 2:
            return f"{cls.title} needs several training environments, and this dataset has one."
        return None

    @property
    def selection_metric(self) -> str:
        """The validation score that epochs and settings are selected on."""
        if self.metric in METRICS:
            return self.metric
        return "balanced_accuracy" if self.balance else "macro_f1"
