"""Conditions for generated charts: some that steer, and some that change no route."""

from support.checking import ref

_SINGLE = ("on_error", "on_done", "on_failed")


def routes_of(state):
    """Each route that can have conditions, as the mapping that holds it and its key there."""
    yield from ((state["transitions"], event) for event in state.get("transitions", ()))
    yield from ((state, field) for field in (*_SINGLE, "choices") if field in state)


def when(condition, target):
    return {"if": ref(condition), "target": target}


def choice(*entries):
    return {"kind": "choice", "choices": list(entries)}


def either_way(random, texts):
    """A condition on some of these refs to text."""
    one, other = (random.choice([*texts, "'5'"]) for _ in range(2))
    return random.choice([f"{one} < '8'", f"len({one} + {other}) % 2 == 0", f"'a' in {one} or {other} < '4'"])


def reworded(body, random, name):
    """Add, move or remove a condition or a choice among these states, so that each run goes as before."""
    states = body["states"]
    routes = [route for state in states.values() for route in routes_of(state)]
    if not routes:
        return
    holder, key = random.choice(routes)
    route = holder[key]
    if isinstance(route, list):
        if route[0] == when("1 > 2", route[-1]) or route[0] == when("1 < 2", route[-1]):
            holder[key] = route[1:] if len(route) > 2 or key == "choices" else route[-1]
        else:
            holder[key] = [when("1 > 2", route[-1]), *route]
    elif route.startswith("e") and states[route].get("kind") == "choice":
        holder[key] = states[route]["choices"][-1]
    elif random.random() < 0.5:
        holder[key] = [when(random.choice(["1 < 2", "1 > 2"]), route), route]
    else:
        states[name], holder[key] = choice(when("1 < 2", route), route), name
