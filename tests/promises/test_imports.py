from graphlib import TopologicalSorter

import grimp


def test_no_module_is_part_of_an_import_circle():
    """Imports inside functions and those for type checking count too. A circle raises CycleError."""
    graph = grimp.build_graph("promptkit", cache_dir=None)
    # The package itself only lists the public names, which it imports on first use.
    modules = graph.modules - {"promptkit"}
    imports = {module: graph.find_modules_directly_imported_by(module) & modules for module in modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(modules)
