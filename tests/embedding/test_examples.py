"""The manual's page, and the example of a service."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener

import psycopg
import pytest
from support.cli import eventually
from support.manual import ROOT, follow, page
from support.services import Postgres, free_port, shared


def test_the_page_can_be_followed(project):
    follow(page("embedding.md"), project)


class Shop:
    def __init__(self):
        self.port = free_port()

    def open(self, method, path, body=None, **headers):
        data = None if body is None else json.dumps(body).encode()
        headers["Content-Type"] = "application/json"
        request = Request(f"http://127.0.0.1:{self.port}{path}", data, headers, method=method)
        return build_opener(ProxyHandler({})).open(request, timeout=60)

    def ask(self, method, path, body=None):
        try:
            with self.open(method, path, body) as response:
                return json.load(response)
        except HTTPError as error:
            with error:
                return error.code
        except URLError:
            return None

    def events(self, order, after=0):
        with self.open("GET", f"/orders/{order}/events", **{"Last-Event-ID": str(after)}) as response:
            event = {}
            for line in map(bytes.decode, response):
                if name := line.partition(":")[0].strip():
                    event[name] = line.partition(":")[2].strip()
                elif event:
                    yield event
                    event = {}


@contextmanager
def serving(folder, environment):
    """The service, which is killed at the end of the block."""
    shop = Shop()
    command = [sys.executable, "-m", "uvicorn", "app:app", "--port", str(shop.port), "--log-level", "warning"]
    with subprocess.Popen(command, cwd=folder, env=environment) as process:
        try:
            eventually(lambda: process.poll() is not None or shop.ask("GET", "/orders/none") == 404)
            assert process.poll() is None
            yield shop
        finally:
            process.kill()


@pytest.mark.slow
def test_orders_in_flight_survive_a_kill_and_a_release_in_another_folder(project):
    postgres = shared(Postgres)
    address = postgres.new_address()
    environment = project.env | {"DATABASE_URL": address}
    old, new = (shutil.copytree(ROOT / "examples/service", project.root / name) for name in ("v1", "v2"))
    text = (new / "checkout.py").read_text()
    (new / "checkout.py").write_text(
        text.replace('"post"', '"courier"')
        .replace("def reserve(", "def take(")
        .replace(" reserve(", " take(")
    )
    tea = {"sku": "tea", "quantity": 2}

    def rows(query):
        return postgres.execute(query, address)

    with psycopg.connect(address) as blocker, serving(old, environment) as shop:
        rows("INSERT INTO stock VALUES ('tea', 4, 10)")
        for order in ("unpaid", "shipping"):
            shop.ask("PUT", f"/orders/{order}", tea)
            eventually(lambda order=order: shop.ask("GET", f"/orders/{order}")["status"] == "waiting")
        assert shop.ask("PUT", "/orders/unpaid", tea)["status"] == "waiting"
        assert shop.ask("PUT", "/orders/unpaid", tea | {"quantity": 3}) == 409

        blocker.execute("LOCK TABLE shipments, reservations")
        stream, seen = shop.events("shipping"), []
        while not seen or seen[-1]["event"] != "emitted":
            seen.append(next(stream))
            if seen[-1]["event"] == "gate_opened":
                shop.ask("POST", "/orders/shipping/payment", {"reference": "p-1"})
        assert json.loads(seen.pop()["data"]) == {"path": "ship", "data": {"stage": "shipping"}}
        assert shop.ask("PUT", "/orders/reserving", tea)["status"] == "running"
        stream.close()

    shutil.rmtree(old)
    with serving(new, environment) as shop:
        seen += [event for event in shop.events("shipping", seen[-1]["id"]) if "id" in event]
        assert seen == list(shop.events("shipping")) and seen[-1]["event"] == "run_ended"
        for order in ("unpaid", "reserving"):
            eventually(lambda order=order: shop.ask("GET", f"/orders/{order}")["status"] == "waiting")
            shop.ask("POST", f"/orders/{order}/payment", {"reference": order})
            assert list(shop.events(order))[-1]["event"] == "run_ended"
        receipts = [order["receipt"] for order in shop.ask("GET", "/orders?sku=tea")]
        assert receipts == [{"total": 8, "carrier": "courier"}] * 3
    assert rows("SELECT available FROM stock") == [(4,)]
    assert rows("SELECT count(*) FROM shipments") == [(3,)]
