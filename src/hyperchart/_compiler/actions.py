"""Rules about an action state's own settings, given the events that are handled around it."""

from hyperchart._chart import model
from hyperchart._compiler.context import CheckContext, listed, name
from hyperchart._program import Node


def check_actions(survey: CheckContext) -> None:
    for node in survey.each(model.ActionState):
        action = node.state.action
        if (*node.state.at, "transitions") in survey.garbled:
            continue
        if isinstance(action, model.Wait):
            _check_wait(survey, node)
        elif isinstance(action, model.Script):
            _check_exit_events(survey, node, action)
        elif isinstance(action, model.User):
            _check_gate_options(survey, node, action)


def _check_wait(survey: CheckContext, node: Node[model.ActionState]) -> None:
    if not node.routes:
        message = f"{name(node)} waits, and then has no event to end with"
        survey.error("INVALID_WAIT", node, node.state.at, message, "give it one transition")
    elif len(node.routes) > 1:
        message = f"{name(node)} waits, and cannot choose between {listed(node.routes)}"
        fix = "leave it one event; the transitions of the containers around it count too"
        survey.error("INVALID_WAIT", node, node.state.at, message, fix)


def _check_exit_events(survey: CheckContext, node: Node[model.ActionState], script: model.Script) -> None:
    for status, event in script.exit_events.items():
        if event not in node.routes and event != model.FAILED:
            survey.error(
                "UNHANDLED_EVENT",
                node,
                (*script.at, "exit_events", str(status)),
                f"exit status {status} of {name(node)} gives {event!r}, which no transition handles",
                survey.suggest(event, node.routes, "add a transition for it"),
            )


def _check_gate_options(survey: CheckContext, node: Node[model.ActionState], gate: model.User) -> None:
    for index, option in enumerate(gate.options):
        if option not in node.routes and option != model.FAILED:
            survey.warn(
                "OPTION_IS_NO_EVENT",
                node,
                (*gate.at, "options", index),
                f"{name(node)} offers {option!r}, which no transition handles",
                survey.suggest(option, node.routes, "add a transition for it"),
            )
