from support.cluster import chain

STEPS = """
import hyperchart as hc

def ask():
    hc.context().emit("nobody listens")
    hc.context().spent("acme:small", 70, 30)

async def ask_later():
    ask()
"""


def test_what_functions_spend_on_a_worker_counts_towards_the_limit(cluster):
    cluster.write("f.py", STEPS)
    names = ("ask", "ask_later", "ask")
    cluster.write(
        "c.json", chain(*({"action": {"kind": "function", "module": "./f.py", "name": n}} for n in names))
    )
    cluster.worker("home", ready=False)
    cluster.json("run", "c.json", "--run-id", "r", "--detach", "--max-tokens", "150", *cluster.there)
    run = cluster.wait_until("stopped")
    assert (run["error"]["code"], run["usage"]["input_tokens"]) == ("BUDGET", 140)
