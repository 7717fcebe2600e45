"""The default executor's tools: files through Pydantic AI's harness, and a shell."""

import asyncio
import glob
import shutil
from collections.abc import Awaitable, Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from pydantic_ai import ModelRetry, Tool
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.workspaces import LocalWorkspaceBackend, ReadOnlyWorkspace, Workspace

from hyperchart._actions.agents.calls.offers import OfferedTool, ToolResult
from hyperchart._actions.agents.env_files import ENV_FILES
from hyperchart._actions.agents.placeholders import Refused
from hyperchart._actions.agents.scratch import scratch_folder
from hyperchart._actions.agents.session import AgentSession
from hyperchart._actions.faults import reason_for, shorten
from hyperchart._actions.process.capture import Capture
from hyperchart._actions.process.groups import process_group
from hyperchart._settings import HOME_NAME
from hyperchart._values import Json

if TYPE_CHECKING:
    from pydantic_ai_harness.file_system import FileSystemToolset

_OUTPUT_CHARS = 50_000
_ENV_PATTERNS = [f"**/{pattern}" for pattern in ENV_FILES]


def local_tools(session: AgentSession, wanted: Collection[str]) -> list[OfferedTool]:
    local = LocalTools(session)
    functions: dict[str, Callable[..., Awaitable[Any]]] = {
        "read": local.read_file,
        "ls": local.list_directory,
        "find": local.find_files,
        "grep": local.search_files,
        "write": local.write_file,
        "edit": local.edit_file,
        "bash": local.run_command,
    }
    return [_offered(name, function) for name, function in functions.items() if name in wanted]


def _offered(granted_as: str, function: Callable[..., Awaitable[Any]]) -> OfferedTool:
    tool: Tool[None] = Tool(function, takes_ctx=False, strict=False)

    async def run(arguments: Json, id: str) -> ToolResult:
        """Nothing that a model asks for fails the action."""
        try:
            return ToolResult(await function(**tool.function_schema.validator.validate_python(arguments)))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            return ToolResult("; ".join(faults), True)
        except (ModelRetry, ToolFailed) as error:
            return ToolResult(error.message, True)
        except Refused as refusal:
            return ToolResult(str(refusal), True)
        except (OSError, ValueError) as error:
            return ToolResult(reason_for(error), True)

    description, schema = tool.description or "", tool.function_schema.json_schema
    return OfferedTool(name=tool.name, description=description, schema=schema, run=run, granted_as=granted_as)


class LocalTools:
    """The docstrings of these methods are what the model reads."""

    def __init__(self, session: AgentSession) -> None:
        self._session = session
        self._here = LocalWorkspaceBackend(session.workdir)
        # Without ripgrep the harness would run grep, which fails at a submodule or a link to a folder.
        # In a workspace that takes no commands, it walks the files itself.
        self._searched = self._here if shutil.which("rg") else ReadOnlyWorkspace(Workspace(self._here))

    def _hidden(self) -> list[str]:
        return [HOME_NAME, *(glob.escape(str(path)) for path in self._session.access.hidden_in())]

    # A toolset takes tens of milliseconds to make, and many agents use none.
    @cached_property
    def _confined(self) -> "FileSystemToolset[None]":
        return _toolset(content_hashes=False, denied_patterns=self._hidden())

    @cached_property
    def _declared(self) -> "FileSystemToolset[None]":
        return _toolset(root_dir="/", content_hashes=False, read_only_patterns=[])

    @cached_property
    def _searches_inside(self) -> "FileSystemToolset[None]":
        return _toolset(denied_patterns=[*self._hidden(), *_ENV_PATTERNS])

    def _searches_anywhere(self, folder: str) -> "FileSystemToolset[None]":
        access = self._session.access
        hidden = (str(access.locate(folder) / path).lstrip("/") for path in access.hidden_in(folder))
        return _toolset(root_dir="/", denied_patterns=[*map(glob.escape, hidden), *_ENV_PATTERNS])

    def _is_ordinary(self, tool: str, path: str) -> bool:
        """Whether it lies in the working directory, and the action does not declare it."""
        access = self._session.access
        return access.locate(path).is_relative_to(access.locate(".")) and not access.declares(tool, path)

    def _files(self, tool: str, path: str) -> "FileSystemToolset[None]":
        if refusal := self._session.access.refusal(tool, path):
            raise ModelRetry(refusal)
        return self._confined if self._is_ordinary(tool, path) else self._declared

    async def read_file(self, path: str, offset: int = 1, limit: int | None = None) -> Any:
        """Read a file, with line numbers.

        Args:
            path: Relative to the working directory.
            offset: The first line to read, from 1.
            limit: How many lines to read.
        """
        return await self._files("read", path).read_file(
            path, offset=offset, limit=limit, workspace=self._here
        )

    async def list_directory(self, path: str = ".") -> str:
        """List a folder's entries."""
        return await self._files("ls", path).list_directory(path, workspace=self._here)

    async def find_files(self, pattern: str, path: str = ".") -> str:
        """Find the files under a folder whose paths match a glob, such as `**/*.py`."""
        return await self._files("find", path).find_files(pattern, path=path, workspace=self._here)

    async def search_files(self, pattern: str, path: str = ".", include_glob: str | None = None) -> str:
        """Search the text of the files under a folder for a regular expression."""
        files, access = self._files("grep", path), self._session.access
        if access.locate(path).is_dir():
            files = (
                self._searches_inside if self._is_ordinary("grep", path) else self._searches_anywhere(path)
            )
        return await files.search_files(
            pattern, path=path, include_glob=include_glob, workspace=self._searched
        )

    async def write_file(self, path: str, content: str) -> str:
        """Create a file, with its folders, or replace its whole text."""
        files = self._files("write", path)
        given = await asyncio.to_thread(self._session.restored, "write", path, {"content": content})
        self._session.access.locate(path).parent.mkdir(parents=True, exist_ok=True)
        return await files.write_file(path, given["content"], workspace=self._here)

    async def edit_file(self, path: str, old_text: str, new_text: str) -> str:
        """Replace `old_text`, which must occur exactly once in the file, with `new_text`."""
        files = self._files("edit", path)
        old, new = await asyncio.to_thread(self._session.restored, "edit", path, [old_text, new_text])
        return await files.edit_file(path, old, new, workspace=self._here)

    async def run_command(self, command: str, timeout_seconds: float = 600) -> str:
        """Run a bash command in the working directory. Whatever it leaves running is ended when it exits."""
        session = self._session
        command, env = session.restored(None, "", command), session.environment.for_commands
        argv = session.sandboxed(["bash", "-c", command])
        with scratch_folder() as scratch:
            with Capture(Path(scratch, "output"), session.secrets) as output:
                async with process_group(session.records / "lock") as group:
                    with output.sink as sink:
                        process = await group.spawn(argv, session.workdir, env, stdout=sink, stderr=sink)
                    try:
                        ending = f"[exit status {await asyncio.wait_for(process.wait(), timeout_seconds)}]"
                    except TimeoutError:
                        ending = f"[killed after {timeout_seconds:g} seconds]"
            head = output.read(0, min(_OUTPUT_CHARS, output.end))
            tail = output.read(max(len(head), output.end - _OUTPUT_CHARS), output.end)
        gap = " … ".encode() if len(head) + len(tail) < output.end else b""
        text = session.secrets.label((head + gap + tail).decode(errors="replace"))
        return f"{shorten(text, _OUTPUT_CHARS).rstrip()}\n{ending}".lstrip("\n")


def _toolset(**options: Any) -> "FileSystemToolset[None]":
    from pydantic_ai_harness.file_system import FileSystem, FileSystemToolset

    toolset = FileSystem[None](**options).get_toolset()
    assert isinstance(toolset, FileSystemToolset)
    return toolset
