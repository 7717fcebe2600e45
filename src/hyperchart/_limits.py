"""Sizes past which input is refused. Each is far above real use; docs/limits.md lists them."""

MIB = 1024 * 1024

DOCUMENT_BYTES = 32 * MIB
"""A chart, scenario, argument file, agent definition or settings file."""
DOCUMENT_VALUES = 2_000_000
"""Values in a document once its YAML aliases and sub-charts are expanded."""
STATES = 50_000
"""States in a chart, counting each placement of an actor template."""
STATE_DEPTH = 32
"""States inside states."""
VALUE_DEPTH = 120
"""Lists and objects inside one another, in a document or a reply."""
MAP_ITEMS = 1_000_000
"""Items of one map, or messages of one batch."""
POOL_WORKERS = 10_000
REPEATED_CHOICES = 10_000
"""Choices made where one was made already, with no action started in between."""
REPLY_BYTES = 16 * MIB
"""A reply, as JSON. Anything larger belongs in an artifact."""
REQUEST_BYTES = 25 * MIB
"""The body of a webhook's delivery, or of a request to `serve`. GitHub sends none over 25 MB."""
KEPT_SIGNALS = 1_000
"""Signals of one run that nothing has taken yet."""
SIGNAL_LABEL = 1_000
"""The characters of a signal's key, or of its id."""
ARCHIVE_BYTES = 256 * 1024 * MIB
"""An archive, unpacked."""
PROCESS_GROUPS = 512
"""Scripts and agent processes at once, or fewer if the system's limits are low. The rest wait."""
DELAY_MS = 1000 * 365 * 24 * 3600 * 1000
"""A deadline, wait or backoff: a thousand years, so that its end is always a date."""
MISTAKES = 1_000
"""Mistakes in one document, after which the rest of it is not read."""
GRACE_S = 2
"""How long cancelled work has to clean up: for a process, from SIGTERM to SIGKILL."""
FUNCTION_THREADS = 512
"""Sync functions at once, not counting abandoned ones. The rest wait."""
FACT_BYTES = 512 * MIB
"""One fact, as JSON. A fact can hold all the items of a map."""
AGENT_FINISHES = 5
"""Bad endings of one attempt of an agent: each but the last is fed back to it."""
AGENT_FAILED_REPLIES = 20
"""Replies of an agent in a row in which every tool call fails."""
AGENT_TOOL_CALLS = 10_000
"""Tool calls of one attempt of an agent."""
EXPRESSION_TOKENS = 10_000
"""Names, numbers, texts and signs in one expression."""
EXPRESSION_DEPTH = 50
"""Parts of an expression inside one another. Each operator of a chain, and each `for`, is a level."""
EXPRESSION_STEPS = 2_000_000
"""Work on one expression. A step is about one operator applied, one element handled or 32 characters."""
EXPRESSION_SIZE = 32 * MIB
"""A value that an expression makes: its characters, and 8 for each value in it."""
EXPRESSION_DIGITS = 308
"""A whole number in arithmetic, which is then always within the range of a float."""
