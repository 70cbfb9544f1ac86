"""The options of network features, declared once for the function, the class and the command."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Concatenate

import numpy as np

from ..backend import BackendLike
from ..core.checks import check_integer
from .network import check_sources
from .preparation import Size, check_size
from .stencil import LinkRule, check_positive


@dataclass(kw_only=True, eq=False, repr=False)
class FeatureConfig:
    """The options that determine an image's row; `network_features` documents them.

    As scikit-learn requires of `NetworkFeatures`, the constructor only stores them.
    """

    crop: Size = None
    resize: Size = None
    grey: bool = False
    sigma: float = 75
    threshold: float = 0.95
    data_range: float | None = None
    spacing: float | Sequence[float] | None = None
    sources: int | None = None
    seed: int = 0
    statistics: bool = False

    def validate(self) -> "FeatureConfig":
        """Return a copy with sizes as tuples, or raise an InputError for an invalid option."""
        config = FeatureConfig(**{item.name: getattr(self, item.name) for item in _FIELDS})
        config.crop, config.resize = (
            check_size(self.crop, "crop"),
            check_size(self.resize, "resize"),
        )
        config.sources = check_sources(self.sources)
        if self.sources is not None:
            config.seed = check_integer(self.seed, "seed", 0)
        if self.data_range is not None:
            config.data_range = check_positive(self.data_range, "data_range")
        rule = self.build_rule(axis_count := min(3, np.size(self.spacing) or 1))  # type: ignore[arg-type]
        config.sigma, config.threshold = float(self.sigma), rule.threshold
        if self.spacing is not None:
            config.spacing = (
                rule.spacing[-axis_count:] if np.ndim(self.spacing) else rule.spacing[2]
            )
        return config

    def build_rule(self, axis_count: int) -> LinkRule:
        """Return the rule that links the pixels of an image with `axis_count` spatial axes."""
        return LinkRule.from_options(axis_count, self.sigma, self.threshold, self.spacing)

    def to_parameters(self) -> dict[str, Any]:
        """Return the options that are set and that affect the numbers."""
        values = vars(self.validate())
        if self.sources is None:
            del values["seed"]
        return {
            name: value
            for name, value in values.items()
            if value is not None and value is not False
        }


_FIELDS = fields(FeatureConfig)


@dataclass(kw_only=True, eq=False, repr=False)
class FeatureArguments(FeatureConfig):
    """The keyword arguments of `network_features`."""

    mixed_sizes: bool = False
    backend: BackendLike = "auto"


def expand_arguments[**P, A, R](
    arguments_type: Callable[P, A],
) -> Callable[[Callable[[Any, A], R]], Callable[Concatenate[Any, P], R]]:
    """Replace a function's second parameter by the keyword arguments of `arguments_type`."""

    def decorate_function(function: Callable[[Any, A], R]) -> Callable[Concatenate[Any, P], R]:
        @functools.wraps(function)
        def call_function(images: Any, *args: P.args, **options: P.kwargs) -> R:
            return function(images, arguments_type(*args, **options))

        signature = inspect.signature(function)
        parameters = [signature.parameters["images"]]
        parameters += inspect.signature(arguments_type).parameters.values()
        vars(call_function)["__signature__"] = signature.replace(parameters=parameters)
        return call_function

    return decorate_function
