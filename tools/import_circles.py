"""A contract for import-linter: files may not import each other in a circle."""

from importlinter import Contract, ContractCheck, output


class NoCircles(Contract):
    """Imports inside functions and those for type checking count too."""

    def check(self, graph, verbose):
        groups = {
            frozenset({module} | (graph.find_upstream_modules(module) & graph.find_downstream_modules(module)))
            for module in graph.modules
        }
        circles = sorted(sorted(group) for group in groups if len(group) > 1)
        return ContractCheck(kept=not circles, metadata={"circles": circles})

    def render_broken_contract(self, check):
        for circle in check.metadata["circles"]:
            output.print_error(f"These {len(circle)} files import each other: {', '.join(circle)}", bold=False)
            output.new_line()
