from collections.abc import Iterator

from trainlint.analysis.events import Call
from trainlint.analysis.trace import Trace
from trainlint.analysis.values import Const, Seq, integer, leaves
from trainlint.analysis.vocabulary import argument
from trainlint.checks.registry import Hazard, check, verdict
from trainlint.environment.builds import toolkit
from trainlint.environment.model import Environment
from trainlint.findings import Finding
from trainlint.recording import Recording, Verdict, confirmed, not_observed


@check("dilation-old-cudnn")
def dilation_old_cudnn(trace: Trace, env: Environment) -> Iterator[Hazard]:
    for conv in trace.calls("dilation"):
        framework = conv.name.partition(".")[0]
        pins = (toolkit(setup, framework, "cudnn") for setup in env.setups)
        cudnn = next((pin for pin in pins if pin and pin.versions and not pin.admits_from("6")), None)
        given = argument(conv, "dilation")
        if not cudnn or not given or _avoids_cudnn(conv):
            continue
        for value in leaves(given):
            parts = [leaf for item in value.items for leaf in leaves(item)] if isinstance(value, Seq) else [value]
            widest = max(parts, key=lambda part: integer(part) or 0, default=value)
            if (dilation := integer(widest) or 0) < 2:
                continue
            raises = framework == "paddle"
            effect = "Paddle raises an error" if raises else f"{framework} falls back to a much slower kernel"
            advice = "use a build with cuDNN 6 or later" + (", or pass `use_cudnn=False`" if raises else "")
            yield Hazard(
                trace.program.supplier(widest if widest.via else value, conv),
                "error" if raises else "warning",
                f"a dilation of {dilation} needs cuDNN 6, but the environment has {cudnn}: {effect}",
                advice,
                [(conv, "the convolution"), (cudnn.site, f"gives {cudnn}")],
                origin=widest.site,
            )


def _avoids_cudnn(conv: Call) -> bool:
    """Unless the switch is known to be on, it may be off."""
    switches = ((conv.argument("use_cudnn"), True), (conv.argument("cudnn_off"), False))
    return any(given and not (isinstance(given, Const) and given.value is on) for given, on in switches)


@verdict("dilation-old-cudnn", needs_gpu=True)
def ran_under(finding: Finding, run: Recording) -> Verdict | None:
    if ": torch " not in finding.message:
        return Verdict("static-only", "only torch's convolutions are observed")
    for conv in run.at(finding, "dilation"):
        library = f"cuDNN {conv['cudnn']}" if conv["cudnn"] else "no cuDNN"
        ran = f"a dilation of {conv['dilation']} ran on {conv['device']}, with {library}"
        return confirmed(ran) if conv["cudnn"] and int(conv["cudnn"].partition(".")[0]) < 6 else not_observed(ran)
    return None
