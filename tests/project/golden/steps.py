import time

import hyperchart as hc


def edit(text: str, *, delays: tuple[float, ...] = (0.5,)) -> str:
    """Both items start from the same commit, so the second merge conflicts."""
    for _, delay in enumerate(delays):
        time.sleep(delay)
    (hc.context().workdir / "shared.txt").write_text(f"{text!r} {'it' + 's'}\n")
    return text
