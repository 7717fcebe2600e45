"""Counting the moments when a process touches the store or a file, and dying at one of them."""

import itertools
import os
import signal
import sqlite3
import sys

_WRITES = (os.fsync, os.replace, os.rename, os.link, os.unlink, os.mkdir)


def die_at(last):
    """Each earlier moment is reported on stderr. The first is 1, so with 0 the process lives."""
    moments = itertools.count(1)

    def watch(frame, event, callee):
        if event == "c_call" and (callee in _WRITES or isinstance(callee.__self__, sqlite3.Connection)):
            if (moment := next(moments)) == last:
                os.kill(os.getpid(), signal.SIGKILL)
            os.write(2, b"moment %d\n" % moment)

    sys.setprofile(watch)
