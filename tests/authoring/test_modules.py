"""Charts from different folders share a process, and each has its own modules."""

import gc
import json
import os
import subprocess
import sys
import weakref

import pytest
from support.documents import chart, function, ref

from hyperchart import _stamps, _usercode

BOTH = """
import asyncio, json, hyperchart as hc
async def main():
    runs = await asyncio.gather(*(hc.run_async(f"{name}/c.json") for name in "aba"))
    print(json.dumps([run.output for run in runs]))
asyncio.run(main())
"""

# The files of one release, in which WHO stands for its name. `steps.f` must give that name.
LAYOUTS = {
    "at the top": {"steps.py": "import helpers\ndef f(): return helpers.NAME"},
    "in a function": {"steps.py": "def f():\n    import helpers\n    return helpers.NAME"},
    "from": {"steps.py": "def f():\n    from helpers import NAME\n    return NAME"},
    "by a call": {
        "steps.py": "from importlib import import_module\ndef f(): return import_module('helpers').NAME"
    },
    "through another module": {
        "steps.py": "def f():\n    import middle\n    return middle.name()",
        "middle.py": "def name(): return __import__('helpers').NAME",
    },
    "a package": {
        "steps.py": "def f():\n    import shop.tax\n    return shop.tax.name()",
        "shop/__init__.py": "",
        "shop/tax.py": "def name():\n    from . import rates\n    from shop.rates import NAME\n"
        "    assert NAME is rates.NAME\n    return NAME",
        "shop/rates.py": "NAME = 'WHO'",
    },
    "a package with no __init__": {
        "steps.py": "def f():\n    from tools import rates\n    return rates.NAME",
        "tools/rates.py": "NAME = 'WHO'",
    },
    "a folder that the chart puts on the path": {
        "steps.py": "import os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/lib')\n"
        "def f():\n    import outer\n    return outer.name()",
        "lib/outer.py": "def name():\n    import inner\n    return inner.NAME",
        "lib/inner.py": "NAME = 'WHO'",
    },
    "a pickled class": {
        "steps.py": "import pickle, kinds\ndef f(): return pickle.loads(pickle.dumps(kinds.Item())).name",
        "kinds.py": "class Item: name = 'WHO'",
    },
    "a forward reference": {
        "steps.py": "import typing, kinds\ndef f(): return typing.get_type_hints(kinds.Order)['item'].name",
        "kinds.py": "class Order: item: 'Item'\nclass Item: name = 'WHO'",
    },
}


@pytest.fixture
def releases(write, tmp_path):
    def releases(files):
        for name in "ab":
            for file, text in {"helpers.py": "NAME = 'WHO'", **files}.items():
                write(f"{name}/{file}", text.replace("WHO", name))
        return tmp_path / "a", tmp_path / "b"

    return releases


def python(program, cwd):
    done = subprocess.run([sys.executable, "-c", program], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_folder_has_its_own_modules_whichever_was_loaded_last(releases, layout):
    a, b = (_usercode.resolve("./steps.py", "f", folder) for folder in releases(LAYOUTS[layout]))
    assert [b(), a(), b(), a()] == ["b", "a", "b", "a"]


def test_runs_at_once_have_their_own_modules(releases, tmp_path):
    steps = """
        import asyncio
        async def f():
            await asyncio.sleep(0.05)
            import helpers
            return helpers.NAME
        """
    releases(
        {"steps.py": steps, "c.json": json.dumps(chart({"f": function("f")}, output=ref("result('f')")))}
    )
    assert python(BOTH, tmp_path) == ["a", "b", "a"]


@pytest.mark.parametrize("module", ["shop.steps", "../shop/steps.py"])
def test_each_release_imports_from_the_project_around_its_chart(releases, module):
    files = {
        "pyproject.toml": "",
        "charts/c.json": "",
        "shop/__init__.py": "",
        "shop/steps.py": "def f():\n    import helpers\n    return helpers.NAME",
    }
    a, b = (_usercode.resolve(module, "f", folder / "charts") for folder in releases(files))
    assert [b(), a()] == ["b", "a"]


def test_a_module_that_a_chart_lacks_is_not_taken_from_another(releases, write):
    folders = releases({"steps.py": "def f():\n    import only_in_a\n    return only_in_a.NAME"})
    write("a/only_in_a.py", "NAME = 'a'")
    a, b = (_usercode.resolve("./steps.py", "f", folder) for folder in folders)
    assert a() == "a"
    with pytest.raises(ModuleNotFoundError, match="only_in_a"):
        b()


@pytest.mark.parametrize("before", ["import helpers", ""])
def test_the_application_and_a_chart_keep_their_own_modules(releases, before):
    a, _ = releases(LAYOUTS["in a function"])
    program = f"""
import json, pathlib
from hyperchart import _stamps, _usercode
{before}
theirs = _usercode.resolve("./steps.py", "f", pathlib.Path("../b"))()
import helpers
print(json.dumps([helpers.NAME, theirs]))
"""
    assert python(program, a) == ["a", "b"]


def test_one_chart_alone_has_plain_names_and_leaves_the_import_statement_alone(releases, tmp_path):
    releases({"steps.py": "import helpers\ndef f(): return helpers.__name__"})
    program = """
import builtins, json, pathlib
from hyperchart import _stamps, _usercode
before = builtins.__import__
print(json.dumps([_usercode.resolve("./steps.py", "f", pathlib.Path("a"))(), builtins.__import__ is before]))
"""
    assert python(program, tmp_path) == ["helpers", True]


def test_a_chart_folder_hides_neither_the_standard_library_nor_a_library_in_use(releases):
    hiding = {
        "os.py": "1 / 0",
        "pytest.py": "1 / 0",
        "steps.py": "import os, pytest\ndef f(): return os, pytest",
    }
    assert _usercode.resolve("./steps.py", "f", releases(hiding)[1])() == (os, pytest)


def test_a_loaded_file_is_read_again_only_once_it_is_touched(write, tmp_path, monkeypatch):
    write("steps.py", "def f(): return 1")
    file, read = (tmp_path / "steps.py").resolve(), []
    _usercode.resolve("./steps.py", "f", tmp_path)
    _stamps.stable_signature(file)
    _usercode.reload_edited()
    real = type(file).read_bytes
    monkeypatch.setattr(type(file), "read_bytes", lambda path: read.append(path) or real(path))
    _usercode.reload_edited()
    assert file not in read
    before = file.stat()
    file.write_text(file.read_text().replace("1", "2"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    _stamps.stable_signature(file)
    _usercode.reload_edited()
    assert _usercode.resolve("./steps.py", "f", tmp_path)() == 2


def test_an_edited_module_is_kept_only_while_its_functions_are(write, tmp_path):
    def load(number):
        write("steps.py", f"def f(): return {number}")
        _usercode.reload_edited()
        return _usercode.resolve("./steps.py", "f", tmp_path)

    first, second = load(1), load(2)
    gc.collect()
    assert "return 1" in _usercode.source_of(first) and second() == 2
    gone = weakref.ref(first)
    del first
    gc.collect()
    assert gone() is None
