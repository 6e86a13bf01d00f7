"""A file that cannot be read at all never reaches a check; `engine.placement` reports that one."""

from collections.abc import Iterator

from trainlint.analysis.trace import Trace
from trainlint.checks.registry import Hazard, check
from trainlint.environment.model import Environment
from trainlint.sources.document import Site


@check("unreadable-file")
def python2_print(trace: Trace, env: Environment) -> Iterator[Hazard]:
    document, module = trace.program.source
    if module.old_prints and trace.entry is None and not env.certainly_below("python", "3"):
        first = Site(document, module.old_prints[0], module.old_prints[0] + len("print"))
        message = "Python 2 print statement, which Python 3 cannot parse; the rest of the file was checked"
        yield Hazard(first, "error", message, f"write `print(…)`; this file has {len(module.old_prints)} of them")
