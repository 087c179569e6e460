"""Write docs/api.md from the docstrings: `uv run python docs/build_api.py`."""

import inspect
from pathlib import Path

import bayesfin as bf

PAGE = Path(__file__).with_name("api.md")
HEAD = """# API reference

Every public name, with `import bayesfin as bf`. `help(bf.fit)`, or `bf.fit?` in Jupyter, gives its
parameters and an example. `docs/build_api.py` writes this page from the docstrings.
"""


def signature(thing):
    """Names and plain defaults, without annotations."""
    parameters = []
    for parameter in inspect.signature(thing).parameters.values():
        default = parameter.default
        if callable(default) and default is not parameter.empty:
            default = type("Named", (), {"__repr__": lambda _, d=default: d.__name__})()
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters))


def entry(name, thing, indent=""):
    plain = not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception))
    summary = " ".join(inspect.getdoc(thing).split("\n\n")[0].split())
    yield f"{indent}- **`{name}`**{'' if plain else f'`{signature(thing)}`'}: {summary}"
    for key, member in vars(thing).items() if inspect.isclass(thing) else ():
        if not key.startswith("_") and isinstance(member, property | classmethod | type(entry)):
            yield from entry(key, getattr(thing, key), "  ")


def section(title, module):
    names = [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]
    lines = [line for n in sorted(names, key=str.lower) for line in entry(n, getattr(module, n))]
    return f"\n## `{title}`\n\n" + "\n".join(lines) + "\n"


def page():
    modules = [name for name in sorted(bf.__all__) if inspect.ismodule(getattr(bf, name))]
    return HEAD + section("bf", bf) + "".join(section(f"bf.{n}", getattr(bf, n)) for n in modules)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
