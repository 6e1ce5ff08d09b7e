"""A program that was written against a release's Python API still runs."""

import ast
import inspect
import pkgutil
from inspect import Parameter
from pathlib import Path

import pytest
from pydantic import BaseModel

LISTS = sorted(Path(__file__).with_name("stored").glob("*-python-api.txt"))


def released():
    modules = {}
    for file in LISTS:
        for line in file.read_text().splitlines()[1:]:
            if line.startswith(" "):
                modules[next(reversed(modules))].append(line.strip())
            else:
                modules[file.name.partition("-")[0], line] = []
    return [pytest.param(key[1], names, id="-".join(key)) for key, names in modules.items()]


def signature_of(thing):
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        return inspect.Signature(
            Parameter(
                name, Parameter.KEYWORD_ONLY, default=Parameter.empty if f.is_required() else 0
            )
            for name, f in thing.model_fields.items()
        )
    found = inspect.signature(thing)
    return found.replace(parameters=[p for p in found.parameters.values() if p.name != "self"])


def check_calls(signature, parameters):
    """With every argument by position, with every one by name, and with as few as may be."""
    old = ast.parse(f"def old({parameters}: ...").body[0].args
    places, keywords = [a.arg for a in old.args], [a.arg for a in old.kwonlyargs]
    needed = places[: len(places) - len(old.defaults)]
    needed += [name for name, default in zip(keywords, old.kw_defaults, strict=True) if not default]
    signature.bind(*places, **dict.fromkeys(keywords))
    assert list(signature.parameters)[: len(places)] == places
    signature.bind(**dict.fromkeys(places + keywords))
    signature.bind(**dict.fromkeys(needed))
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    assert old.vararg is None or Parameter.VAR_POSITIONAL in kinds
    assert old.kwarg is None or Parameter.VAR_KEYWORD in kinds


@pytest.mark.parametrize(("module", "names"), released())
def test_each_name_keeps_its_import_path_and_its_arguments(module, names):
    broken = {}
    for line in names:
        name, _, parameters = line.partition("(")
        try:
            thing = pkgutil.resolve_name(f"{module}:{name}")
            if parameters:
                check_calls(signature_of(thing), parameters)
        except (AttributeError, TypeError, AssertionError) as error:
            broken[line] = str(error)
    assert names and broken == {}
