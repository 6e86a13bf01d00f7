"""The cursor's spans, held against LibCST's own positions."""

import argparse
import inspect
from pathlib import Path

import libcst
import pytest
from libcst.metadata import MetadataWrapper, PositionProvider
from projects import OLD_LOSS, command, write

from trainlint.errors import Unreadable
from trainlint.sources.document import Document
from trainlint.sources.python import ir, parse

AWKWARD = """\
@(a.b)(c)  # def f(x): "
async def f[T: int](x: "é#" = - -1, /, *y, z=lambda i: i, **k) -> -1:
    (i) , n = [in_ for in_ in (  # in_ (
        o) if not_ if not (t)], {**d, "#": (yield)}
    with (a as b, c): del (x), y[1:2, ::3]
    s = f"{x!r:#>{w}} # {{ {g('(')} {v=}" "#" r'\\''
    return (a)(b).c[(d)] \\
        .e(*(f), g=(h), **i) if a not in b is not c else await (x)
match p:
    case A(b=[c, *_], d=-1) | {"k": E.F, **r} as m if g(m): h()
try: pass
except* (E, F) as e: raise G(e) from h(e)
finally: i(j for j in k)
"""


def lowered(node):
    if isinstance(node, list):
        for each in node:
            yield from lowered(each)
    elif isinstance(node, ir.Node):
        yield node
        yield from lowered([getattr(node, name) for name in node.__struct_fields__])


@pytest.mark.parametrize("text", [AWKWARD, inspect.getsource(argparse)], ids=["awkward", "argparse"])
def test_spans_agree_with_the_position_provider(text):
    kinds = {libcst.Call: ir.Call, libcst.Attribute: ir.Attribute, libcst.Subscript: ir.Subscript, libcst.Name: ir.Name}
    positions = MetadataWrapper(libcst.parse_module(text)).resolve(PositionProvider)
    theirs = {
        (kinds[type(node)], (at.start.line, at.start.column + 1), (at.end.line, at.end.column + 1))
        for node, at in positions.items()
        if type(node) in kinds
    }
    place = Document(Path(), text).position
    nodes = [node for node in lowered(parse.lower(text).body) if type(node) in kinds.values()]
    assert len(nodes) > 40
    assert {(type(node), place(node.start), place(node.end)) for node in nodes} <= theirs


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = " + "+".join("a" * 20000), "more terms"),
        ("x = " + "+".join(["f(1, 2)"] * 20000), "more terms"),
        ("x = " + "not " * 20000 + "a", "more terms"),
        ("x = " + "'a' " * 20000, "the parser rejects it"),
        ("x = a" + " is a" * 20000, "more terms"),
        # These crash the parser.
        ("x = f'{" + '"a"+' * 20000 + "a}'", "too deeply nested"),
        ("x = " + "lambda a, b: " * 20000 + "a", "too deeply nested"),
        ("x = f'" + "{a} " * 1000 + "' +", "syntax error"),
        ('x = "' + '\\"' * 200000, "unterminated"),
        ("x = " + "[" * 5000 + "]" * 5000, "nested deeper"),
        ("if a: pass\n" + "elif a: pass\n" * 9000, "more branches"),
        ('print "x", 0777', "Python 2 print statement"),
        ("x = 1\n<<<<<<< HEAD\n", "merge conflict"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(Unreadable, match=cause):
        parse.lower(text)


@pytest.mark.parametrize(
    "text", ["x = (" + "'line'\n" * 2500 + ")", "(x): int = 0\n(y.z): str"], ids=["pieces", "target"]
)
def test_rare_but_legal_python_is_read(text):
    assert isinstance(parse.lower(text + "\nf()").body[-1].value, ir.Call)


@pytest.mark.parametrize(
    "text",
    [
        "x = " + "+".join(["a"] * 990),
        "x = a" + ".b()" * 490,
        "x = " + " and ".join(["a"] * 990),
        "x = " + "a if b else " * 990 + "c",
        "x = " + "f(" * 195 + ")" * 195,
        "x = " + "[" * 195 + "]" * 195,
        "if a: pass\n" + "".join(f"elif a == {number}: b = {number}\n" for number in range(990)),
    ],
    ids=["sum", "chain", "and", "conditional", "calls", "lists", "elif"],
)
def test_what_is_just_within_the_limits_is_checked(text):
    write(Path.cwd(), {"a.py": f"{text}\n{OLD_LOSS}"})
    assert [line.split()[1] for line in command("--output-format", "concise").stdout.splitlines()] == ["TRN201"]
