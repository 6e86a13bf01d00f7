"""The environment of a file, as checks query it."""

from dataclasses import dataclass

from trainlint.environment.builds import companion
from trainlint.environment.pins import Pin, Setup
from trainlint.environment.target import Target


@dataclass
class Environment:
    pinned: list[Setup]  # alternatives; never empty
    target: Target

    @property
    def setups(self) -> list[Setup]:
        return [setup | self.target.pins for setup in self.pinned]

    def pins(self, library: str) -> list[Pin]:
        """One pin per alternative that limits the library's version."""
        found = (
            own if (own := setup.get(library)) and own.versions else companion(setup, library) for setup in self.setups
        )
        return list(dict.fromkeys(filter(None, found)))

    def certainly_below(self, library: str, version: str) -> bool:
        pins = self.pins(library)
        return bool(pins) and not any(pin.admits_from(version) for pin in pins)
