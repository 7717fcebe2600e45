"""The one service under every host: Python, the command line, the inspector, MCP and workers.

1. Whatever changes a run is a request (`requests`), and only `apply` carries one out. A host parses its input
   into a request and shows the outcome. It checks nothing itself, so hosts cannot disagree.
2. For Python, a `Host` applies a request off the caller's loop, and then sees to the work that it leaves.
3. Reading a run, and exporting or deleting it, needs neither a driver nor users' code: `Client` does that.
4. Loading a chart runs users' code. A host that lives long and loads charts from files has that done in a
   new process (`child`), where the code is never stale, and cannot end, block or print into the host.

Nothing is imported here, so that a command loads only the modules that it uses.
"""
