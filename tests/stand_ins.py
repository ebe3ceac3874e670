"""The stand-ins for outside services, under names that tests/released can rely on wherever their files move."""

from tests.anchor.services import Node, Turbo
from tests.ci.api import NAME, TOKEN, Api
from tests.loopback import serving

__all__ = ["NAME", "TOKEN", "Api", "Node", "Turbo", "serving"]
