"""The options of `preview`."""

from dataclasses import dataclass

from bigcell.settings import Settings, option


@dataclass(frozen=True)
class PreviewSettings(Settings):
    sweep: bool = option(bool, "", "show a grid over diameter and seed threshold", False)
