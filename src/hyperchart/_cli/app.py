"""The table of commands, and the one place where an error becomes a message and an exit status."""

import atexit
import gc
import importlib
import os
import signal
import sys
import threading
from itertools import takewhile
from typing import NoReturn

import click

from hyperchart import _collector
from hyperchart._cli import console
from hyperchart._errors import HyperchartError
from hyperchart._frame_stack import with_room

REFUSED = 2

COMMANDS: dict[str, dict[str, tuple[str, str]]] = {
    "Charts": {
        "init": ("scaffold:init", "Write a first chart, an agent and settings"),
        "check": ("charts:check", "Find every mistake in a chart"),
        "graph": ("graphs:graph", "Draw a chart, or a run with the status of each state"),
        "schema": ("charts:schema", "Print the JSON Schema of chart documents"),
        "simulate": ("dry_runs:simulate", "Play a chart with scripted or made-up replies"),
        "explore": ("dry_runs:explore", "Search for runs that fail or cannot end"),
    },
    "Running": {
        "run": ("running:run", "Check a chart, then run it"),
        "resume": ("recovery:resume", "Continue a run after a crash, stop or pause"),
        "respond": ("running:respond", "Answer a gate"),
        "signal": ("running:signal", "Send a signal to a run"),
        "steer": ("control:steer", "Send a message to a running agent"),
        "stop": ("control:stop", "Stop a run so that it can be resumed"),
        "restart": ("running:restart", "Start a new run with the same arguments"),
        "worker": ("worker:worker", "Wake due runs, or serve a cluster"),
        "serve": ("serve:serve", "Be a worker with triggers, an HTTP API and the inspector"),
        "triggers": ("triggers:triggers", "Check and list the schedules and webhooks, or fire one"),
    },
    "Looking": {
        "runs": ("listing:runs", "List the runs, newest first"),
        "gates": ("listing:gates", "List the open gates of all runs"),
        "status": ("listing:status", "Show where a run is, why, and what to type next"),
        "log": ("logs:log", "Print a run's facts"),
        "output": ("logs:output", "Print a script's output or an agent's transcript"),
        "diff": ("diffs:diff", "Print the change on a run's branch, or that of one item"),
        "cost": ("listing:cost", "Show tokens, money and time by state and model"),
        "view": ("hosts:view", "Open the inspector"),
    },
    "Recovering": {
        "explain": ("recovery:explain", "Show how the edited chart fits a run's journal"),
        "retry": ("recovery:retry", "Run the failed actions and items again"),
        "redo": ("recovery:redo", "Run some states again, and what depends on them"),
        "rewind": ("recovery:rewind", "Move a run back and leave it stopped"),
        "fork": ("recovery:fork", "Make a stopped copy of a run"),
    },
    "Keeping": {
        "export": ("archives:export", "Write a run to one archive"),
        "import": ("archives:import_", "Add the run in an archive"),
        "delete": ("control:delete", "Remove a run that is not live"),
        "prune": ("pruning:prune", "Remove old runs and cache entries"),
    },
    "Hosts": {
        "mcp": ("hosts:mcp", "Serve the Model Context Protocol on stdio"),
        "install": ("hosts:install", "Set up the MCP server and skill for a host"),
    },
}
"""By heading, then name: `module:attribute` and a line of help. A module is imported when it is run."""

_YOUNG_OBJECTS = 20_000
"""How many new objects set off a collection. At Python's 700, those of a map are walked again and again."""

_TARGETS = {name: target for group in COMMANDS.values() for name, (target, _) in group.items()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_TARGETS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _TARGETS:
            return None
        module, _, attribute = _TARGETS[cmd_name].partition(":")
        with _collector.paused():
            command: click.Command = getattr(importlib.import_module(f"{__package__}.{module}"), attribute)
        gc.freeze()  # No code of the user's has run yet, and ours is needed until the exit.
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _TARGETS and not ctx.resilient_parsing:
            from difflib import get_close_matches

            near = get_close_matches(args[0], _TARGETS, 1)
            ctx.fail(f"there is no command {args[0]!r}" + (f"; did you mean '{near[0]}'?" if near else ""))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, group in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(8), line) for name, (_, line) in group.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hyperchart", message="%(prog)s %(version)s")
def cli() -> None:
    """Durable statecharts for AI agents, scripts and human decisions.

    RUN is a run id, `last`, or a unique prefix of an id that Hyperchart made up.
    """


def main() -> NoReturn:
    gc.set_threshold(_YOUNG_OBJECTS)
    console.open_streams()
    try:
        status = with_room(_run, sys.argv[1:])
    except BrokenPipeError:
        console.discard_stdout()
        status = 128 + signal.SIGPIPE
    except (KeyboardInterrupt, click.Abort):
        status = 128 + signal.SIGINT
    _leave(status)


def _run(args: list[str]) -> int:
    as_json = "--json" in takewhile(lambda arg: arg != "--", args)
    try:
        # `Command.main` would turn a broken pipe into status 1, which here means that a run failed.
        cli._main_shell_completion({}, "hyperchart")
        with cli.make_context("hyperchart", args or ["--help"]) as context:
            status = cli.invoke(context)
        return status if isinstance(status, int) else 0
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        context_ = error.ctx if isinstance(error, click.UsageError) else None
        _refuse(HyperchartError("USAGE", error.format_message()), as_json)
        if context_ is not None:
            console.note(f"see: {context_.command_path} --help")
    except BrokenPipeError:
        raise
    except (HyperchartError, OSError) as error:
        _refuse(error, as_json)
    return REFUSED


def _refuse(error: HyperchartError | OSError, as_json: bool) -> None:
    from hyperchart._service.masking import masked_error

    error = masked_error(error)
    message, diagnostics = error.message, getattr(error, "diagnostics", ())
    refusal: dict[str, object] = {"error": {"code": error.code, "message": message}}
    if diagnostics:
        from hyperchart._cli.diagnostics import diagnostic_lines

        refusal["diagnostics"] = [each.as_data() for each in diagnostics]
        console.note(*diagnostic_lines(diagnostics))
    else:
        console.note(f"error: {error.code}: {message}")
    if as_json:
        try:
            console.print_json(refusal)
        except OSError:
            console.discard_stdout()  # The refusal is on stderr as well.


def _leave(status: int) -> NoReturn:
    """Python waits for every thread that is no daemon, and an abandoned function may have left one."""
    if any(not thread.daemon and thread is not threading.main_thread() for thread in threading.enumerate()):
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(status)
    gc.disable()  # Of the collections at exit, this skips the first. The others find the same garbage.
    sys.exit(status)
