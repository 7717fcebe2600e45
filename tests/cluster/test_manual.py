"""The pages on clusters and storage, and the Compose file, agree with the product."""

import re
from typing import get_args

from ruamel.yaml import YAML
from support.cli import Project
from support.manual import ROOT, follow, page

from hyperchart._cli.worker import worker
from hyperchart._machine import facts


def test_the_example_of_a_cluster_runs(cluster):
    cluster.worker("far", ready=False)
    cluster.env["TEMPORAL"] = cluster.temporal.address
    follow(page("cluster.md"), cluster)


def test_every_option_of_a_worker_is_described():
    described = re.findall(r"^\| `(--[a-z]+) ", page("cluster.md"), re.M)
    assert described == [option.opts[0] for option in worker.params]


def test_the_example_of_an_archive_runs(tmp_path):
    follow(page("storage.md"), Project(tmp_path))


def test_every_kind_of_fact_is_listed():
    table = page("storage.md").partition("| About | Kinds |")[2].partition("\n\n")[0]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(map(facts.kind_of, get_args(facts.AnyFact)))


def test_the_compose_file_gives_workers_a_valid_command_and_time_to_drain():
    service = YAML(typ="safe").load(ROOT / "deploy" / "compose.yaml")["services"]["worker"]
    assert service["command"][:2] == ["hyperchart", "worker"]
    options = worker.make_context("worker", service["command"][2:]).params
    assert options["drain_s"] < int(service["stop_grace_period"].removesuffix("s"))
