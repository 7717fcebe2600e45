"""A worker masks the secrets that only it has."""

import zipfile

from support.action_bench import shell
from support.cluster import chain

SECRET = "madeup7Hq2Lx9Vb4Nn6Zt"


def test_a_workers_own_secret_reaches_neither_the_store_nor_the_shared_files(cluster):
    cluster.write("f.py", "import os\ndef call(): raise RuntimeError('401 for ' + os.environ['FAR_TOKEN'])")
    far = {"hermetic": True, "queue": "far"}
    traced = {"action": shell("set -x; false $FAR_TOKEN $HYPERCHART_STORE"), "on_error": "s1", **far}
    raising = {"action": {"kind": "function", "module": "./f.py", "name": "call"}, **far}
    cluster.write("c.json", chain(traced, raising))
    cluster.worker("home", ready=False)
    cluster.variables["FAR_TOKEN"] = SECRET
    cluster.worker("far", "--queue", "far", ready=False)
    cluster.submit()
    assert "401 for [hidden]" in cluster.wait_until("failed")["error"]["message"]
    cluster.run("export", "r", "r.zip")
    with zipfile.ZipFile(cluster.root / "r.zip") as archive:
        content = b"".join(map(archive.read, archive.namelist())).decode()
    assert content.count("false [hidden]") == 2
    assert SECRET not in content and cluster.postgres.password not in content
