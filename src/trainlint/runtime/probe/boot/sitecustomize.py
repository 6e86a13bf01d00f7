"""Found through PYTHONPATH, so that it also reaches spawned workers and the ranks of `torchrun`."""

import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _execute(spec: "importlib.machinery.ModuleSpec | None") -> None:
    if spec and spec.loader:
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


# The probe gets a name of its own: the linter need not be installed here, or may be another version.
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
if "TRAINLINT_PROBE" in os.environ:
    _execute(importlib.util.spec_from_file_location("_trainlint_probe", os.path.join(_HERE, "..", "__init__.py")))
    sys.modules["_trainlint_probe"].start()
# The `sitecustomize` that this one hides.
_execute(importlib.machinery.PathFinder.find_spec("sitecustomize"))
