"""YAML. Composing builds no objects, so no tag runs code and no alias is expanded."""

import yaml

from trainlint.errors import Unreadable
from trainlint.sources.config.tree import Entry, Node, Scalar
from trainlint.sources.document import Document, Site

_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


def parse(document: Document) -> Node:
    try:
        # PyYAML refuses tabs even where the standard allows them, as before a comment.
        roots = list(yaml.compose_all(document.text.replace("\t", " "), Loader=yaml.SafeLoader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise Unreadable(f"invalid YAML: {cause}", *document.position(mark.index if mark else 0)) from None
    converted: dict[yaml.Node, Node] = {}
    trees = [_convert(root, document, converted) for root in roots]
    return trees[0] if len(trees) == 1 else Node("sequence", Site(document, 0, 0), items=trees)


def _convert(source: yaml.Node, document: Document, converted: dict[yaml.Node, Node]) -> Node:
    if source in converted:
        return converted[source]
    node = converted[source] = Node("scalar", Site(document, source.start_mark.index, source.end_mark.index))
    if isinstance(source, yaml.ScalarNode):
        node.scalar = _scalar(source)
    elif isinstance(source, yaml.SequenceNode):
        node.kind, node.items = "sequence", [_convert(item, document, converted) for item in source.value]
    else:
        node.kind = "mapping"
        for key, value in source.value:
            site = Site(document, key.start_mark.index, key.end_mark.index)
            name = key.value if isinstance(key, yaml.ScalarNode) else ""
            node.entries.append(Entry(name, site, _convert(value, document, converted)))
    return node


def _scalar(source: yaml.ScalarNode) -> Scalar:
    try:
        value: Scalar = yaml.SafeLoader("").construct_object(source) if source.tag in _TYPED else source.value
    except (ValueError, LookupError):
        return str(source.value)
    return value
