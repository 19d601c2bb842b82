"""Makes a fit's call again with some of it changed, which may lead to another entry point."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from linkfit.api.glm import glm
from linkfit.api.several import COUNT_FAMILIES, MODELS, PARTS
from linkfit.fit import Fit
from linkfit.formula.parse import parse


def updated_call(
    function: Callable[..., Fit], keywords: Mapping[str, Any], changes: Mapping[str, Any]
) -> tuple[Callable[..., Fit], dict[str, Any]]:
    """The entry point and keywords of an update.

    A new family does not inherit the old one's link or shape, nor a part that it does not have.
    """
    old, new = dict(keywords), dict(changes)
    for part in set(PARTS) & set(old) & set(new):
        if isinstance(new[part], str):
            new[part] = parse(new[part], previous=old[part])
    if "family" not in new or new["family"] == old.get("family"):
        return function, old | new
    family = new["family"]
    if isinstance(family, str) and family in MODELS:
        function, implied = MODELS[new.pop("family")]
        new |= implied
    elif not ("zero" in old and family in COUNT_FAMILIES):
        function = glm
    parts = [part for part in PARTS if part not in inspect.signature(function).parameters]
    dropped = "family", "link", "theta", "power", *parts
    return function, {key: value for key, value in old.items() if key not in dropped} | new
