"""The library's modules import in one direction."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "crates" / "splitsolve" / "src"

#: From the bottom. A module may import only those before it.
LAYERS = [
    *("error", "validate", "output", "stored", "evidence", "solution", "hessian"),
    *("ranks", "checkpoint"),
    *("functions", "program", "qp", "conic", "regression", "composite", "distributed"),
    *("models", "formats", "explain"),
]


def imports(text):
    """The first segment of each path from the crate's root, comments aside."""
    code = re.sub(r"//.*", "", text)
    found = set(re.findall(r"\bcrate::(\w+)", code))
    for group in re.findall(r"\bcrate::\{(.*?)\};", code, re.S):
        found |= set(re.findall(r"(?:^|,)\s*(\w+)", re.sub(r"\{[^{}]*\}", "", group)))
    return found


def test_imports_are_found_in_every_form():
    text = "use crate::qp::Qp; // crate::conic\nuse crate::{models::{a, b}, Error};"
    assert imports(text) == {"qp", "models", "Error"}


def test_every_module_has_a_layer():
    assert {path.stem for path in SOURCE.iterdir()} == {"lib", *LAYERS}


@pytest.mark.parametrize("module", LAYERS)
def test_a_module_imports_only_lower_layers(module):
    higher = set(LAYERS[LAYERS.index(module) + 1 :])
    for path in [*SOURCE.glob(f"{module}.rs"), *SOURCE.glob(f"{module}/**/*.rs")]:
        assert not imports(path.read_text()) & higher, path.relative_to(SOURCE)
