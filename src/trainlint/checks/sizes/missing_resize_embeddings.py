from collections.abc import Iterator

from trainlint.analysis import order, pretrained, tokens
from trainlint.analysis.events import Call
from trainlint.analysis.pretrained import Addition
from trainlint.analysis.trace import Trace
from trainlint.analysis.vocabulary import sounds_like
from trainlint.checks.registry import Hazard, check
from trainlint.environment.model import Environment


@check("missing-resize-embeddings")
def missing_resize_embeddings(trace: Trace, env: Environment) -> Iterator[Hazard]:
    for tokenizer in tokens.vocabularies(trace):
        made = pretrained.loader_of(tokenizer)
        added = pretrained.additions(trace, tokenizer, made) if made else []
        if not made or not added or _has_spare_rows(made, added):
            continue
        # A checkpoint that is only run may have been saved with these tokens.
        if not (tokenizer.size or trace.calls("optimizer") or trace.calls("model-trainer")):
            continue
        first = added[0]
        models = [each for each in pretrained.models_for(trace, made) if order.compatible(each, first.call)]
        if not models or any(pretrained.may_be_resized(trace, each) or _is_padded(each) for each in models):
            continue
        name, model = tokenizer.value.label or "tokenizer", models[0].result.label or "model"
        one = first.counted and len(first.tokens) == 1
        yield Hazard(
            first.call,
            "error",
            f"{f'`{first.tokens[0]}` is' if one else 'tokens are'} added to `{name}`, but `{model}` is never resized, "
            "so a new id is past its token table and crashes the lookup",
            f"call `{model}.resize_token_embeddings(len({name}))` after adding tokens, or reuse a token that exists",
            [(models[0], "loads the model")],
            "high" if tokenizer.size else "medium",
        )


def _has_spare_rows(made: Call, added: list[Addition]) -> bool:
    size, rows = pretrained.fact(made, "size"), pretrained.fact(made, "rows")
    if size is None:
        return _is_padded(made)
    return rows is not None and size + len({token for each in added for token in each.tokens}) <= rows


def _is_padded(call: Call) -> bool:
    return not pretrained.fact(call, "size") and sounds_like("spare-rows", pretrained.family(call))
