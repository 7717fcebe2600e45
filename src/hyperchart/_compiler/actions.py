"""Rules about an action state's own settings, given the events that are handled around it."""

from hyperchart._chart import model
from hyperchart._compiler.context import CheckContext, listed, name
from hyperchart._program import Node
from hyperchart._program.expressions import reentry


def check_actions(context: CheckContext) -> None:
    for subchart in context.each(model.Subchart):
        _check_inner_worktree(context, subchart)
    for node in context.each(model.ActionState):
        action = node.state.action
        if node.state.cache:
            _check_cache(context, node, node.state.cache)
        if isinstance(action, model.Agent):
            from hyperchart._compiler.tools import check_tools

            check_tools(context, node, action)
        if (*node.state.at, "transitions") in context.garbled:
            continue
        if isinstance(action, model.Wait):
            _check_wait(context, node)
        elif isinstance(action, model.Script):
            _check_exit_events(context, node, action)
        elif isinstance(action, model.User):
            _check_gate_options(context, node, action)


def _check_cache(context: CheckContext, node: Node[model.ActionState], cache: model.Cache) -> None:
    if isinstance(node.state.action, model.Agent) and reentry(node) is not None:
        message = f"{name(node)} continues a conversation, which an answer from the cache does not have"
        context.error(
            "INVALID_CACHE", node, cache.at, message, "remove 'cache', or the 'on_reenter' that resumes"
        )
    if around := next((each for each in node.lineage() if each.worktree and each.parent), None):
        message = f"{name(node)} works in a worktree of {name(around)}, whose changes the cache does not keep"
        context.error("INVALID_CACHE", node, cache.at, message, "remove 'cache', or the map's 'worktree'")


def _check_inner_worktree(context: CheckContext, node: Node[model.Subchart]) -> None:
    """A sub-chart works where the states around it do, so it can ask for a worktree but not shape one."""
    if (worktree := node.state.chart.worktree) is None:
        return
    if worktree.base or worktree.branch or worktree.setup:
        message = f"the sub-chart of {name(node)} sets up a worktree, but a run has only one of its own"
        fix = "move 'base', 'branch' and 'setup' to the outermost chart, and leave `worktree: true` here"
        context.error("INVALID_FIELD", node, worktree.at, message, fix)
    elif not context.program.has_worktrees:
        message = f"the sub-chart of {name(node)} asks for a worktree, but the run would have none"
        context.error(
            "INVALID_FIELD", node, worktree.at, message, "add `worktree: true` to the outermost chart"
        )


def _check_wait(context: CheckContext, node: Node[model.ActionState]) -> None:
    if not node.routes:
        message = f"{name(node)} waits, and then has no event to end with"
        context.error("INVALID_WAIT", node, node.state.at, message, "give it one transition")
    elif len(node.routes) > 1:
        message = f"{name(node)} waits, and cannot choose between {listed(node.routes)}"
        fix = "leave it one event; the transitions of the containers around it count too"
        context.error("INVALID_WAIT", node, node.state.at, message, fix)


def _check_exit_events(context: CheckContext, node: Node[model.ActionState], script: model.Script) -> None:
    for status, event in script.exit_events.items():
        if event not in node.routes and event != model.FAILED:
            context.error(
                "UNHANDLED_EVENT",
                node,
                (*script.at, "exit_events", str(status)),
                f"exit status {status} of {name(node)} gives {event!r}, which no transition handles",
                context.suggest(event, node.routes, "add a transition for it"),
            )


def _check_gate_options(context: CheckContext, node: Node[model.ActionState], gate: model.User) -> None:
    for index, option in enumerate(gate.options):
        if option not in node.routes and option != model.FAILED:
            context.warn(
                "OPTION_IS_NO_EVENT",
                node,
                (*gate.at, "options", index),
                f"{name(node)} offers {option!r}, which no transition handles",
                context.suggest(option, node.routes, "add a transition for it"),
            )
