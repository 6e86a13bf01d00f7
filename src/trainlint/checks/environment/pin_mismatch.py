from collections.abc import Iterator

from trainlint.checks.registry import Hazard, pin_check
from trainlint.environment import pairs
from trainlint.environment.builds import tagged_cuda
from trainlint.environment.model import Environment
from trainlint.environment.pins import Pin, Setup


@pin_check("pin-mismatch")
def pin_mismatch(setup: Setup, env: Environment) -> Iterator[Hazard]:
    torch = setup.get("torch")
    if not torch or not torch.site or not torch.versions or torch.origin not in ("pip", "conda"):
        return
    for companion in filter(None, map(setup.get, pairs.companions())):
        if companion.origin == torch.origin and pairs.installed_together(torch, companion):
            yield from _companion(torch, companion, env)
    if torch.origin != "pip":
        return
    python = setup.get("python")
    paired = python and not torch.conditional and pairs.installed_together(torch, python)
    if python and paired and (span := pairs.other_pythons(torch, python)):
        message = f"{torch} has wheels for Python {span[0]} to {span[1]} only, so pip finds none for {python}"
        advice = f"use Python {span[1]}, or a release of torch that supports this Python"
        yield Hazard(torch.site, "error", message, advice, [(python.site, f"gives {python}")])
    if offered := pairs.other_cudas(torch):
        message = f"{torch} is not known to have a `+{torch.build}` build, so pip is likely to find no wheel"
        yield Hazard(torch.site, "warning", message, f"choose CUDA {' or '.join(offered)}", confidence="medium")


def _companion(torch: Pin, companion: Pin, env: Environment) -> Iterator[Hazard]:
    assert torch.site
    assert companion.site
    # Under markers and extras, it is not known which torch goes with which companion.
    rivals = [each for each in env.pins("torch") if each.site and each.site.document is torch.site.document]
    related = [(torch.site, f"gives {torch}")]
    if all(pairs.unmet_requirement(companion, each) for each in (torch, *rivals)):
        needed, match = pairs.unmet_requirement(companion, torch), pairs.matching(companion.library, torch)
        advice = f"pin {companion.library} {match}, or torch {needed}" if match else f"pin torch {needed}"
        message = f"{companion} needs torch {needed}, so it cannot be installed with {torch}"
        if torch.origin == "pip":
            yield Hazard(companion.site, "error", message, advice, related)
        else:
            message = f"{companion} was released for torch {needed}, so conda may find no build of it for {torch}"
            yield Hazard(companion.site, "warning", message, advice, related, "medium")
    elif not (torch.conditional or companion.conditional) and pairs.cudas_clash(torch, companion):
        message = (
            f"torchvision is built for CUDA {tagged_cuda(companion)} and torch for CUDA {tagged_cuda(torch)}, "
            "so importing torchvision raises an error"
        )
        yield Hazard(companion.site, "error", message, f"use the `+{torch.build}` build of both", related)
