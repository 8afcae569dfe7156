"""A contract for import-linter: files may not import each other in a circle of more than `most_files`."""

from importlinter import Contract, ContractCheck, fields, output


class SmallCircles(Contract):
    """Imports inside functions and those for type checking count too."""

    most_files = fields.IntegerField(minimum=1)

    def check(self, graph, verbose):
        circles = {
            frozenset({module} | (graph.find_upstream_modules(module) & graph.find_downstream_modules(module)))
            for module in graph.modules
        }
        large = sorted(sorted(circle) for circle in circles if len(circle) > self.most_files)
        return ContractCheck(kept=not large, metadata={"circles": large})

    def render_broken_contract(self, check):
        for circle in check.metadata["circles"]:
            output.print_error(f"These {len(circle)} files import each other: {', '.join(circle)}", bold=False)
            output.new_line()
