"""The boundary with users' Python: what their functions see and return, and how their files are loaded."""

from hyperchart._usercode.contexts import Context, context, current
from hyperchart._usercode.events import Event, Rejection, Verdict, reject
from hyperchart._usercode.files import note_imports, reload_edited
from hyperchart._usercode.fingerprints import source_of
from hyperchart._usercode.importing import LoadError, loading
from hyperchart._usercode.names import Declared, contract_type, resolve

__all__ = [
    "Context",
    "Declared",
    "Event",
    "LoadError",
    "Rejection",
    "Verdict",
    "context",
    "contract_type",
    "current",
    "loading",
    "note_imports",
    "reject",
    "reload_edited",
    "resolve",
    "source_of",
]
