"""Short ways to write small chart documents."""

FINAL = {"kind": "final"}


def chart(states, **more):
    """It starts at its first state, and has the final `done`."""
    return {"id": "c", **scope(states), **more}


def scope(states):
    return {"initial": next(iter(states)), "states": {**states, "done": FINAL}}


def sh(command, to="done", *, env=None, action=None, **more):
    script = {"kind": "script", "command": "sh", "args": ["-c", command], "env": env or {}, **(action or {})}
    return {"action": script, "transitions": {"DONE": to}, **more}


def gate(prompt="Go on?", reply=None, routes=None, **more):
    action = {"kind": "user", "prompt": prompt, **({"reply": reply} if reply else {})}
    return {"action": action, "transitions": routes or {"YES": "done", "NO": "done"}, **more}


def function(name, to="done", args=None, **more):
    action = {"kind": "function", "module": "./steps.py", "name": name, "args": args or {}}
    return {"action": action, "transitions": {"DONE": to}, **more}


def each(over, states, to="done", **more):
    return {"kind": "map", "over": over, **scope(states), "on_done": to, **more}


def regions(to="done", **named):
    inner = {name: {"kind": "compound", **scope(states)} for name, states in named.items()}
    return {"kind": "parallel", "states": inner, "on_done": to}


def ref(text):
    return "${{ " + text + " }}"


def until_file(name):
    """A shell command that blocks until the test makes this file."""
    return f"until [ -e {name} ]; do sleep 0.02; done"
