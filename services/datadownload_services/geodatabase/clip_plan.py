"""Pure rules for which layers go into a clip."""

from collections.abc import Sequence
from dataclasses import dataclass

from datadownload import v1
from datadownload_services.geodatabase.conditions import CODE_TYPES, holding_any
from datadownload_services.geodatabase.gdal import GeodatabaseError
from datadownload_services.geodatabase.layers import Layer


@dataclass(frozen=True)
class Part:
    layer: Layer
    # None for a shared layer.
    condition: str | None


class Misfit(GeodatabaseError):
    """A dataset's setting does not fit its source."""

    def __init__(self, setting: str, problem: str) -> None:
        super().__init__(problem)
        self.setting = setting


def plan(layers: Sequence[Layer], dataset: v1.Dataset, codes: Sequence[str]) -> list[Part]:
    wanted, shared = dataset.division_field, {name.lower() for name in dataset.shared_layers}
    if unknown := shared - {layer.name.lower() for layer in layers}:
        raise Misfit("sharedLayers", f"the geodatabase has no layer {min(unknown)!r}")
    parts = []
    for layer in layers:
        field, is_shared = layer.field(wanted), layer.name.lower() in shared
        if field and is_shared:
            raise Misfit("sharedLayers", f"{layer.name} has {wanted}, so it is not for everybody")
        if field and field.type not in CODE_TYPES:
            raise Misfit("divisionField", f"{wanted} of {layer.name} holds no text or number")
        if field or is_shared:
            parts.append(Part(layer, holding_any(field, codes) if field else None))
    if not any(part.condition for part in parts):
        known = ", ".join(dict.fromkeys(field.name for layer in layers for field in layer.fields))
        raise Misfit("divisionField", f"no layer has a field {wanted!r}; there are {known[:300]}")
    return parts
