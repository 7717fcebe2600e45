"""A chart indexed for running, and the one description of each kind of state.

Three questions are asked of a state, and each has one answer here:

- Where can it go? `edges`. The machine takes those edges, `check` proves things about them, the dry runs
  search them and the diagram draws them, so none of these can disagree about a route.
- What does it read? `expressions`.
- What does it wait for? `Node.waits_for`.

A plain `Node` has a state of any kind, so nothing can be read from `node.state` until the kind is known.
Code that must handle every kind ends in `assert_never`; a new kind then fails mypy wherever it is missing.
"""

from hyperchart._program.nodes import Edge, Kind, Node, Route, is_a
from hyperchart._program.paths import StatePath
from hyperchart._program.program import Program

__all__ = ["Edge", "Kind", "Node", "Program", "Route", "StatePath", "is_a"]
