"""Write api.md from the signatures and docstrings: python docs/api.py."""

import functools
import inspect
import re
from pathlib import Path

import gamformula as gf
import gamformula.sklearn
from gamformula.models.threads import OnOneThread
from gamformula.report.tables import Report

PAGE = Path(__file__).with_suffix(".md")
HEAD = """# API reference

Every public name, with the first paragraph of its docstring. `help()` gives the parameters and an
example. `python docs/api.py` writes this page. `gf.__version__` is the version, as text.
"""


def is_ours(value):
    return getattr(value, "__module__", "").startswith("gamformula.")


def one_line(text):
    return " ".join(text.split()).replace("``", "`")


def first_paragraph(value):
    return one_line((inspect.getdoc(value) or "").partition("\n\n")[0])


def call(name, function):
    """Write a signature without its types."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def described_attributes(cls):
    """Read the Attributes section of a docstring. One entry may describe several names."""
    section = inspect.cleandoc(cls.__doc__ or "").partition("Attributes\n----------\n")[2]
    entries = re.findall(r"^(\w.*)((?:\n +.*)*)", section.partition("\n\n")[0], re.MULTILINE)
    return {
        name: one_line(text)
        for names, text in entries
        for name in names.partition(" :")[0].split(", ")
    }


def members(cls):
    """Return the text of each public attribute and method, and the functions behind them."""
    texts, functions = {}, {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        texts = dict.fromkeys(inspect.get_annotations(base), "") | texts
        for name, member in vars(base).items():
            if isinstance(member, property | functools.cached_property) or inspect.isfunction(
                member
            ):
                functions[name] = member
                texts[name] = first_paragraph(member) or texts.get(name, "")
        texts |= described_attributes(base)
    # blocks() is how a report hands its content to the writers.
    public = sorted(name for name in texts if not name.startswith("_") and name != "blocks")
    return {name: texts[name] for name in public}, {
        n: functions[n] for n in public if n in functions
    }


def returned(member):
    """Return the names in the return type of a function or property."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    return re.findall(r"\w+", str(function.__annotations__.get("return", "")))


def subclasses(cls):
    return [each for sub in type.__subclasses__(cls) for each in (sub, *subclasses(sub))]


def result_classes(functions):
    """Find the fits and reports that the functions return, and that their methods return."""
    known = {cls.__name__: cls for base in (OnOneThread, Report) for cls in subclasses(base)}
    found, pending = {}, list(functions)
    while pending:
        for name in returned(pending.pop(0)):
            if name in known and name not in found and is_ours(known[name]):
                found[name] = known[name]
                pending += members(known[name])[1].values()
    return [found[name] for name in sorted(found)]


def item(name, text):
    return f"- `{name}`" + f": {text}" * bool(text)


def class_section(title, cls):
    texts, functions = members(cls)
    lines = [
        item(call(name, functions[name]) if inspect.isfunction(functions.get(name)) else name, text)
        for name, text in texts.items()
    ]
    return "\n".join([f"### {title}\n\n{first_paragraph(cls)}\n", *lines, ""])


def render():
    """Return the text of the page."""
    names = {f"gf.{name}": getattr(gf, name) for name in gf.__all__}
    names |= {f"gf.datasets.{name}": getattr(gf.datasets, name) for name in gf.datasets.__all__}
    functions = {name: each for name, each in names.items() if inspect.isfunction(each)}
    errors = {n: c for n, c in names.items() if inspect.isclass(c) and issubclass(c, Exception)}
    estimators = [getattr(gamformula.sklearn, name) for name in gamformula.sklearn.__all__]
    sections = [
        HEAD,
        "## Functions\n",
        *(item(call(name, each), first_paragraph(each)) for name, each in functions.items()),
        "\n## Errors and warnings\n",
        *(item(name, first_paragraph(each)) for name, each in errors.items()),
        "\n## Results\n",
        "The terms in `fit.terms` and their attributes are in [Formulas](formulas.md#terms).\n",
        *(class_section(cls.__name__, cls) for cls in result_classes(functions.values())),
        "## gamformula.sklearn\n",
        *(class_section(f"`{call(cls.__name__, cls)}`", cls) for cls in estimators),
    ]
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
