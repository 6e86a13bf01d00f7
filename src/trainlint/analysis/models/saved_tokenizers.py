"""A tokenizer that is saved in the project shows how many ids it has."""

import msgspec

from trainlint.analysis.events import Call
from trainlint.analysis.interpreter import calls
from trainlint.analysis.interpreter.machine import Machine, model
from trainlint.analysis.models.files import candidates
from trainlint.analysis.values import Const, Value, string
from trainlint.analysis.vocabulary import argument
from trainlint.errors import Unreadable


class _Model(msgspec.Struct):
    vocab: dict[str, int] | list[tuple[str, float]]


class _Added(msgspec.Struct):
    id: int


class _Saved(msgspec.Struct):
    model: _Model
    added_tokens: list[_Added] = []


@model("tokenizer")
def _count_ids(m: Machine, call: Call) -> Value | None:
    name, workspace = string(argument(call, "tokenizer")), m.modules.workspace
    for folder in candidates(m, name) if name else ():
        if "tokenizer.json" in workspace.listing(folder).files:
            try:
                saved = msgspec.json.decode(workspace.read(folder / "tokenizer.json"), type=_Saved)
            except (Unreadable, msgspec.DecodeError):
                return None
            tokenizer = calls.result_of(call)
            ids = max([len(saved.model.vocab), *(each.id + 1 for each in saved.added_tokens)])
            tokenizer.attributes()["<ids>"] = Const(ids)
            return tokenizer
    return None
