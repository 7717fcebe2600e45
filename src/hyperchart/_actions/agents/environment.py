"""The variables of an agent's client, and of the commands that it runs."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from hyperchart._actions import git_variables
from hyperchart._actions.agents.models import split_model
from hyperchart._actions.agents.sandbox.confinement import Sandbox
from hyperchart._actions.context import ActionContext
from hyperchart._actions.files.locking import callers_variable
from hyperchart._actions.secrets import is_withheld

_PROVIDERS = {
    "anthropic": r"(?:ANTHROPIC|CLAUDE)_\w+",
    "openai": r"(?:OPENAI|CODEX|AZURE_OPENAI)_\w+",
    "google": r"GEMINI_\w+|GOOGLE_(?:\w+_)?API_KEY",
    "": r"(?:OPENROUTER|OPENCODE|GROQ|MISTRAL|DEEPSEEK|XAI|CEREBRAS|FIREWORKS|TOGETHER|MOONSHOT|KIMI|QWEN"
    r"|DASHSCOPE|MINIMAX|ZAI|CURSOR|COPILOT|AI_GATEWAY)_\w+",
}
"""The names of the keys of each maker's models, and of those of other providers."""


class Environment:
    def __init__(self, context: ActionContext, given: Mapping[str, str]) -> None:
        """`given` is the executor's `env`, which is passed on whatever it holds."""
        inherited = git_variables.inherited(context.in_worktree)
        self._withheld = {
            name: value
            for name, value in inherited.items()
            if name not in given and is_withheld(name, value, context.settings.secrets)
        }
        kept = {name: value for name, value in inherited.items() if name not in self._withheld}
        # git refuses to run if one of its counted settings has no value.
        blanks = {name: "" for name in self._withheld if name.startswith("GIT_CONFIG_VALUE_")}
        for name in blanks:
            del self._withheld[name]
        mark = git_variables.MARK if context.in_worktree else {}
        self.added = {**blanks, **mark, "PWD": str(context.workdir), **callers_variable(), **given}
        self.for_commands = {**kept, **self.added}
        # A shell cannot unset a name that is no identifier, so no client gets such a variable.
        self._lendable = [name for name in self._withheld if name.isascii() and name.isidentifier()]

    def for_client(self, keys: Collection[str] | None = None) -> dict[str, str]:
        """With the secrets of these names, or all. The client's shell must run `unsetting` first."""
        lent = [name for name in self._lendable if keys is None or name in keys]
        return {**self.for_commands, **{name: self._withheld[name] for name in lent}}

    def alias_key(self, name: str, other: str) -> None:
        """Let the client have the secret `other` under this name too, unless it has one of that name."""
        if other in self._withheld and name not in {*self._withheld, *self.for_commands}:
            self._withheld[name] = self._withheld[other]
            self._lendable.append(name)

    def unsetting(self) -> str:
        """A line for a shell, after which it has none of the client's secrets."""
        return f"unset {' '.join(self._lendable)}\n" if self._lendable else ""

    def for_claude_shell(self, folder: Path, sandbox: Sandbox | None) -> dict[str, str]:
        """Claude Code puts this file's text before each command. After it, the shell writes to TMPDIR."""
        file = self.start_up_file("CLAUDE_ENV_FILE", folder, sandbox)
        return file | {"CLAUDE_CODE_TMPDIR": str(sandbox.temporary)} if sandbox else file

    def start_up_file(
        self, variable: str, folder: Path, sandbox: Sandbox | None, unless: Sequence[str] = ()
    ) -> dict[str, str]:
        """Set a variable that names a file for shells: it runs the user's, unsets, and enters the sandbox.

        With `unless`, only `bash -c` does the last two, and not for these commands, which start a client.
        """
        text = self.unsetting() + (sandbox.entering() if sandbox else "")
        if unless:
            starters = "|".join(map(shlex.quote, ("", *unless)))
            text = f'case "${{BASH_EXECUTION_STRING-}}" in {starters}) ;; *) {text};; esac\n'
        if own := self.for_commands.get(variable):
            text = f"if [ -f {shlex.quote(own)} ]; then . {shlex.quote(own)}; fi\n{text}"
        (file := folder / variable.lower()).write_bytes(os.fsencode(text))
        return {variable: str(file)}

    def for_unknown_client(self, model: str | None, keys: Collection[str]) -> dict[str, str]:
        """For a client whose way of running commands is not known, so it gets only its provider's keys."""
        maker = (split_model(model).provider or "").partition("-")[0] if model else ""
        names = [_PROVIDERS[maker]] if maker and maker in _PROVIDERS else [*_PROVIDERS.values()]
        names += [r"(?i:(?:https?|all)_proxy)", r"OPENCODE_CONFIG\w*"]
        if "bedrock" in (model or "") or self.for_commands.get("CLAUDE_CODE_USE_BEDROCK"):
            names.append(r"AWS_\w+")
        own = [name for name in self._lendable if re.fullmatch("|".join(names), name)]
        env = self.for_client([*own, *keys])
        if bash := shutil.which("bash"):
            env["SHELL"] = bash  # Other shells have no such file.
        return env

    def without_others(self, command: Sequence[str]) -> list[str]:
        """The command, for a library that starts a client with all of this process's variables."""
        flags = [word for name in sorted(os.environ.keys() - self.for_client()) for word in ("-u", name)]
        return ["/usr/bin/env", *flags, *command] if flags else [*command]
