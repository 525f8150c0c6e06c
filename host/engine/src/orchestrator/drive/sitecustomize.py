"""Has Python import a checkout's own modules, where an editable install points to another checkout.

Python loads this file as it starts, because the host puts its folder on PYTHONPATH.
"""

import importlib
import os
import sys
from importlib.machinery import PathFinder

# Any Python 3 may load this, so the annotations are never evaluated.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

OWN, *ORIGINS = os.environ.get("HERMES_HOST_CHECKOUTS", "").split(os.pathsep)


def twin(path: str) -> str:
    """Returns a path's place in the checkout. Installed packages stay where they are."""
    if "site-packages" in path or (path + os.sep).startswith(OWN + os.sep):
        return path
    for origin in ORIGINS:
        # An interpreter may lie in the project too, with its standard library.
        is_python = sys.base_prefix.startswith(origin + os.sep) and path.startswith(sys.base_prefix)
        if (path + os.sep).startswith(origin + os.sep) and not is_python:
            return OWN + path[len(origin) :]
    return path


class OwnFilesFinder:
    """Some editable installs bring a finder of their own, and never touch `sys.path`."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if path is not None:
            return None
        others = [it for it in sys.meta_path if it is not self and hasattr(it, "find_spec")]
        found = next(filter(None, (it.find_spec(name, path, target) for it in others)), None)
        if found is None or not found.origin or twin(found.origin) == found.origin:
            return found
        folder = os.path.dirname(twin(found.origin))
        is_package = found.submodule_search_locations is not None
        own = PathFinder.find_spec(name, [os.path.dirname(folder) if is_package else folder])
        if own is None:
            raise ModuleNotFoundError(f"{name} is only in another checkout", name=name)
        return own


here = os.path.dirname(__file__)
sys.path[:] = [twin(folder) for folder in sys.path if folder != here]
if "HERMES_HOST_SOURCES" in os.environ:
    # The sources come after the standard library, whose modules they may have namesakes of.
    installed = (at for at, folder in enumerate(sys.path) if folder.endswith("-packages"))
    sys.path.insert(next(installed, len(sys.path)), os.environ["HERMES_HOST_SOURCES"])
sys.meta_path.insert(0, OwnFilesFinder())

# This file has taken the place of the installation's own.
if PathFinder.find_spec("sitecustomize") is not None:
    del sys.modules["sitecustomize"]
    importlib.import_module("sitecustomize")
