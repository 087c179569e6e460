"""Write the pages under docs/api/ from the docstrings: `uv run python docs/build_api.py`."""

import dataclasses
import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path
from types import FunctionType

from docstring_parser import DocstringStyle, parse

import bayesfin as bf

FOLDER = Path(__file__).with_name("api")
NOTE = "Part of the [API reference](../api.md). `docs/build_api.py` writes it from the docstrings."
LISTS = {"param": "Parameters", "attribute": "Attributes", "returns": "Returns", "raises": "Raises"}
MARKUP = r"(?m)^ {4}.*|``[^`]+``|`[^`]+`|\*\*\w+\*\*"
MEMBERS = property | cached_property | classmethod | staticmethod | FunctionType
# Members that other modules call, and that users are promised nothing about.
INTERNAL = re.compile(
    r"Mandate\.(?!broken_by).*|.*\.(rule|resolve.*|require.*|refuse.*|for_lags|ability)"
    r"|Semiconjugate.moments|Family.describe"
)


class Named(str):
    """A function that is a default value, which prints as its name."""

    __repr__ = str.__str__


def signature(name, thing):
    """Names and plain defaults, without annotations."""
    parameters = [
        each.replace(
            annotation=each.empty,
            default=Named(each.default.__name__)
            if inspect.isfunction(each.default)
            else each.default,
        )
        for each in inspect.signature(thing).parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]
    call = f"{name}{inspect.Signature(parameters)}"
    return f"```text\n{textwrap.fill(call, 100, subsequent_indent='    ')}\n```"


def prose(text):
    """A docstring's text as Markdown, in which a formula's signs stay as they are."""

    def escaped(match):
        return match[0] if len(match[0]) > 1 else "\\" + match[0]

    text = re.sub(rf"{MARKUP}|[*<$~\[]|\b_|_\b", escaped, text or "")
    return re.sub(r"\bdocs/([\w-]+)\.md", r"[\1](../\1.md)", text)


def item(field):
    """One parameter, attribute, result or error."""
    name = getattr(field, "arg_name", None) or getattr(field, "return_name", None)
    kind = prose(field.type_name) + ", optional" * bool(getattr(field, "is_optional", False))
    head = kind if not name else f"`{name}` ({kind})" if kind else f"`{name}`"
    return bullet(head, field.description)


def bullet(head, text=None):
    return f"- {head}: {prose(' '.join(text.split()))}" if text else f"- {head}"


def members(thing):
    """A class's public properties and methods, those inherited from this package included."""
    bases = [base for base in getattr(thing, "__mro__", ()) if is_ours(base)]
    found = {key: member for base in bases[::-1] for key, member in vars(base).items()}
    return {
        key: getattr(thing, key)
        for key, member in found.items()
        if isinstance(member, MEMBERS)
        and not (key.startswith("_") or INTERNAL.fullmatch(f"{thing.__name__}.{key}"))
    }


def entry(name, thing, *, level="##", called=True):
    """The paragraphs about one name."""
    doc = parse(inspect.getdoc(thing), DocstringStyle.NUMPYDOC)
    yield f"{level} `{name}`"
    if called and not (inspect.isclass(thing) and issubclass(thing, Exception)):
        yield signature(name, thing)
    yield from map(prose, filter(None, [doc.short_description, doc.long_description]))
    lists = {title: [item(f) for f in doc.meta if f.args[0] == key] for key, title in LISTS.items()}
    if not called and dataclasses.is_dataclass(thing):
        told = {key for each in doc.params for key in each.arg_name.split(", ")}
        rest = [f.name for f in dataclasses.fields(thing) if f.name not in told]
        lists["Attributes"] += [bullet(f"`{key}`") for key in rest if not key.startswith("_")]
    methods = {key: member for key, member in members(thing).items() if callable(member)}
    for key, member in members(thing).items():
        if key not in methods:
            lists["Attributes"].append(bullet(f"`{key}`", member.__doc__))
    for title, lines in lists.items():
        if lines:
            yield f"**{title}**\n\n" + "\n".join(lines)
    for key, method in methods.items():
        yield from entry(f"{thing.__name__}.{key}", method, level="###")


def page(title, things, *, called=True):
    names = sorted(things, key=str.lower)
    contents = ", ".join(f"[`{name}`](#{anchor(name, names)})" for name in names)
    body = [part for name in names for part in entry(name, things[name], called=called)]
    return "\n\n".join([f"# {title}", NOTE, contents, *body]) + "\n"


def anchor(name, names):
    """GitHub numbers the headings that differ only by case."""
    earlier = [other.lower() for other in names[: names.index(name)]].count(name.lower())
    return name.lower() + (f"-{earlier}" if earlier else "")


def is_ours(thing):
    return inspect.isclass(thing) and thing.__module__.startswith("bayesfin.")


def results(public):
    """The classes that public functions and methods return, and that have no public name."""
    calls = [*public, *(member for thing in public for member in members(thing).values())]
    kinds = [getattr(call, "__annotations__", {}).get("return") for call in calls]
    return {kind.__name__: kind for kind in kinds if is_ours(kind) and kind not in public}


def pages():
    """Each page's text, by path."""
    modules = {"bf": bf} | {
        name: module for name in bf.__all__ if inspect.ismodule(module := getattr(bf, name))
    }
    texts, public = {}, []
    for name, module in modules.items():
        things = {key: getattr(module, key) for key in module.__all__}
        things = {key: thing for key, thing in things.items() if not inspect.ismodule(thing)}
        texts[name] = page("`bf`" if module is bf else f"`bf.{name}`", things)
        public += things.values()
    texts["results"] = page("Results", results(public), called=False)
    return {FOLDER / f"{name}.md": text for name, text in texts.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, "utf-8")
