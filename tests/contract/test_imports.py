"""No module imports itself through others, not even for its type annotations alone."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def in_order_of_import(package):
    graph = grimp.build_graph(package, exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    return list(TopologicalSorter(imports).static_order())


def test_the_package_has_no_cycle_of_imports():
    order = in_order_of_import("varspace")
    assert order.index("varspace.common.errors") < order.index("varspace.engine.api")


def test_a_cycle_under_type_checking_would_be_found(tmp_path, monkeypatch):
    package = tmp_path / "circular"
    package.mkdir()
    (package / "__init__.py").write_text("import circular.part\n")
    (package / "part.py").write_text("if TYPE_CHECKING:\n    import circular\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CycleError):
        in_order_of_import("circular")
