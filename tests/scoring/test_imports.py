from graphlib import TopologicalSorter

import grimp
import pytest


@pytest.mark.parametrize("package", ["fitserve.scoring", "fitserve.compiler"])
def test_no_modules_import_each_other_in_a_circle(package):
    """Unlike the contracts of import-linter, this counts imports under TYPE_CHECKING too."""
    graph = grimp.build_graph("fitserve", cache_dir=None)
    imports = {
        module: graph.find_modules_directly_imported_by(module)
        for module in graph.find_descendants(package)
    }
    assert any(imports.keys() & imported for imported in imports.values())
    TopologicalSorter(imports).prepare()
