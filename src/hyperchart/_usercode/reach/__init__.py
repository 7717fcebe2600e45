"""The project's code that an action reaches, as readable names with hashes. The rules:

1. It is read from the text of files, never from the state of a process. So every process, folder and
   version of Python gives the same answer, and only imports run to give it.
2. In doubt, code counts. To run a step again costs money, but to keep an outdated result is wrong.
3. A constant may be a secret, and a short one could be guessed from a full hash of it alone. So a value's own
   hash has one byte, enough to name it as a cause. One more entry hashes all the values together with all the
   code, and makes the mapping exact: compare whole mappings, never single entries.

Runs store these hashes, so the method is part of the stored format.
"""

from hyperchart._usercode.reach.functions import changes, of_contract, of_function
from hyperchart._usercode.reach.scripts import ProgramFile, code_hash, file_hash, script_files

__all__ = ["ProgramFile", "changes", "code_hash", "file_hash", "of_contract", "of_function", "script_files"]
