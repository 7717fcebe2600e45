WORD = "Hello"


def titled(name: str) -> str:
    return name.title()


def greet(name: str) -> str:
    return f"{WORD}, {titled(name)}"
