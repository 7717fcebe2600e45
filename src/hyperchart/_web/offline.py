"""One HTML file that holds the page, and the answers that the server would give it."""

import base64
import hashlib
import html
import os
import re
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from hyperchart import _collector
from hyperchart._errors import HyperchartError
from hyperchart._runtime.views.graph import graph_of
from hyperchart._runtime.views.inspector.reads import PAGE, READS, Query
from hyperchart._runtime.views.inspector.review import branch_view
from hyperchart._runtime.views.inspector.run_index import RunIndex
from hyperchart._service.files import write_whole
from hyperchart._service.masking import for_page
from hyperchart._settings import Settings
from hyperchart._values import Json, decode, encode
from hyperchart._web.routes import STATIC
from hyperchart._web.site import Site

_STATES = 2_000
"""How many concrete states get their details."""
_MOMENTS = 300
_BYTES = 40 * 1024 * 1024
"""Once the answers are this large, no more states or files are added."""
_OWN_HEAD = re.compile(
    rb'<!doctype html>\s<html lang="en">\s(<meta [^>]*>\s)+'
    rb'<title>[^<]* \xc2\xb7 Hyperchart</title>\s<link rel="icon"'
)


def save_page(settings: Settings, target: str, file: Path) -> None:
    """A private file, which replaces nothing but an earlier page, and only once it is whole."""
    try:
        if file.is_file():
            with file.open("rb") as earlier:
                if (head := earlier.read(8192)) and not _OWN_HEAD.match(head):
                    problem = f"{file} exists and is no saved page; name another file, or remove it first"
                    raise HyperchartError("EXPORT_FAILED", problem)
        with _collector.paused():
            page = page_of(settings, target)
        if file.exists() and not file.is_file():  # Such as /dev/stdout.
            file.write_bytes(page)
            return
        write_whole(Path(os.path.realpath(file)), page)
    except OSError as error:
        raise HyperchartError("EXPORT_FAILED", f"cannot write {file}: {error.strerror}") from None


def page_of(settings: Settings, target: str) -> bytes:
    with closing(Site(settings)) as site:
        kind, name = site.find(target)
        about: dict[str, Json] = {"place": [kind, name], "saved_at": time.time_ns() // 1_000_000}
        if kind == "runs":
            saved = _Saved(site, name)
            about["moments"], answers = saved.read_all(), [*saved.answers.values()]
        else:
            answers = [encode({"chart": site.charts.view(name, here=True)})]
    members = b",".join(answer[1:-1] for answer in for_page(answers, settings))
    return _document(name, b'%b,"answers":{%b}}' % (encode(about)[:-1], members))


class _Saved:
    """The run is read once, from its first fact on, and then stays as of its last."""

    def __init__(self, site: Site, run_id: str) -> None:
        self._engine, self._run_id = site.client.engine, run_id
        self.answers: dict[str, bytes] = {}
        """Each is the JSON of an object that has only that key."""
        self._reads = READS | {"branch": lambda _, query: branch_view(site.client.diff(run_id, query.path))}
        self._size = 0
        self._run = RunIndex(self._engine, run_id, 1)

    def read_all(self) -> list[int]:
        """Gives the facts that the slider can stop at."""
        moments = self._moments()
        run = self._advanced(None)
        overview = self._read("overview")
        last, statuses = overview["fact"]["seq"], run.states(run.summary()).statuses
        for path in ("", *(gate["path"] for gate in overview["gates"])) if overview["branch"] else ():
            self._read_if_room("branch", path=path)
        self._keep("graph", graph_of(run.program))
        self._read("timeline")
        for offset in islice(range(0, last, 4 * PAGE), 200):
            self._read("journal", offset=offset)
        pressing = (path for path, status in statuses.items() if status in ("failed", "waiting"))
        paths = dict.fromkeys(filter(None, chain(run.program.nodes, pressing, statuses, run.attempts_at)))
        for path in islice(paths, len(run.program.nodes) + _STATES):
            if self._size < _BYTES:
                self._state(path)
        return [*moments, last]

    def _advanced(self, at: int | None) -> RunIndex:
        if not self._run.advance(at):
            self._run = RunIndex(self._engine, self._run_id, at)
        return self._run

    def _moments(self) -> range:
        """Saves the overview as of the facts that the slider can stop at, and gives those."""
        last = self._engine.store.length(self._run_id)
        count = _MOMENTS if last < 5_000 else _MOMENTS // 20
        moments = range(1, last, -(-last // count))
        for at in moments:
            past = self._advanced(at)
            self._keep(f"overview at={at}", then := READS["overview"](past, Query()))
            if (key := f"graph at={then['revision']}") not in self.answers:
                self._keep(key, graph_of(past.program))
        return moments

    def _state(self, path: str) -> None:
        try:
            first = self._read("state", path=path)
        except HyperchartError:
            return  # Only work that was rewound had this state.
        later = range(PAGE, first["attempt_count"], PAGE)
        attempts = [*first["attempts"]]
        for offset in islice(later, 10):
            attempts += self._read("state", path=path, offset=offset)["attempts"]
        for name in (*first["lists"], *["mailbox"] * bool(first["actor"])):
            for status in ("", *self._read(name, path=path).get("counts", ())):
                total = self._read(name, path=path, status=status)["total"]
                for offset in range(PAGE, min(total, _STATES), PAGE):
                    self._read(name, path=path, status=status, offset=offset)
        for batch in (step["batch"] for step in first["steps"] if "batch" in step):
            for offset in range(PAGE, min(self._read("batch", **batch)["total"], _STATES), PAGE):
                self._read("batch", **batch, offset=offset)
        for name, query in _files(first["gate"], attempts):
            self._read_if_room(name, **query)

    def _read_if_room(self, name: str, **query: Json) -> None:
        """A refusal is saved as the answer."""
        try:
            if self._size < _BYTES:
                self._read(name, **query)
        except HyperchartError as error:
            self._keep(_key(name, query), {"error": {"code": error.code, "message": error.message}})

    def _read(self, name: str, **query: Json) -> Json:
        if (key := _key(name, query)) not in self.answers:
            self._keep(key, self._reads[name](self._run, Query(**query)))
            self._size += len(self.answers[key])
        return decode(self.answers[key])[key]

    def _keep(self, key: str, view: object) -> None:
        self.answers[key] = encode({key: view})


def _files(gate: Json, attempts: list[Json]) -> Iterator[tuple[str, dict[str, Json]]]:
    for attempt in attempts:
        yield "output", {"invocation": attempt["invoked"]["seq"]}
    for owner in (gate, *attempts) if gate else attempts:
        for artifact in owner["artifacts"]:
            yield "preview", {"path": artifact["path"], "sha256": artifact["sha256"]}
            for earlier in artifact["earlier"][:3]:
                yield "diff", {"before": earlier["sha256"], "sha256": artifact["sha256"]}


def _key(name: str, query: dict[str, Json]) -> str:
    """As `api.js` makes it."""
    return " ".join([name, *(f"{field}={value}" for field, value in sorted(query.items()) if value)])


def _document(title: str, saved: bytes) -> bytes:
    def text(name: str) -> str:
        return (STATIC / name).read_text(encoding="utf-8")

    def address(name: str, kind: str = "text/javascript") -> str:
        # A module at a data: address has no folder, so its imports go by bare names through the import map.
        source = re.sub(r'^(import [^;]*?")\./', r"\1", text(name), flags=re.MULTILINE)
        return f"data:{kind};base64,{base64.b64encode(source.encode()).decode()}"

    def script(data: bytes) -> bytes:
        return data.replace(b"<", b"\\u003c")

    modules = [*(file.name for file in sorted(STATIC.glob("*.js"))), "vendor/elk-api.js"]
    imports = script(encode({"imports": {name: address(name) for name in modules}})).decode()
    start = 'import "main.js";'
    style = "".join(map(text, re.findall(r"static/(\w+\.css)", text("index.html"))))
    policy = (
        f"default-src 'none'; script-src data: {_hash(imports)} {_hash(start)}; worker-src blob:; "
        f"style-src {_hash(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    head = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{html.escape(title)} · Hyperchart</title>
<link rel="icon" href="{address("icon.svg", "image/svg+xml")}">
<style>{style}</style>
<!-- This page holds elkjs (https://github.com/kieler/elkjs), under the Eclipse Public License 2.0. -->
<script type="application/json" id="elk">{script(encode(text("vendor/elk-worker.min.js"))).decode()}</script>
<script type="application/json" id="saved">"""
    tail = f"""</script>
<script type="importmap">{imports}</script>
<script type="module">{start}</script>
<body><noscript>The inspector needs JavaScript.</noscript></body>
</html>
"""
    return b"".join((head.encode(), script(saved), tail.encode()))  # Text can take four times the room.


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
