"""Which edits change what a function, a contract or a script reaches."""

import os
import re
import subprocess
import sys

import pytest

from hyperchart import _usercode
from hyperchart._usercode import parsing, reach
from hyperchart._usercode.reach import syntax


def write(folder, project, version):
    """`<a|b>` is `a` before the edit and `b` after it. A line `--- name` starts another file."""
    text = re.sub(r"<([^<>|]*)\|([^<>|]*)>", lambda found: found[version + 1], project)
    for part in f"m.py\n{text}".split("\n--- "):
        name, _, body = part.partition("\n")
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(body + "\n")
        if body.startswith("#!"):
            path.chmod(0o755)


@pytest.fixture(autouse=True)
def own_imports(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        places = [vars(module).get("__file__"), *vars(module).get("__path__", ())] if module else []
        if any(str(place).startswith(str(tmp_path)) for place in places):
            del sys.modules[name]


def causes(folder, project, look=lambda folder: reach.of_function("./m.py", "f", folder, [folder])):
    """The two versions lie in different folders, which must not matter."""
    found = []
    for version in (0, 1):
        write(folder / str(version), project, version)
        found.append(look(folder / str(version)))
    assert found[0]
    return reach.changes(*found)


LIB = "\n--- lib.py\ndef g(): return <1|2>\ndef h(): return 0"
PACKAGE = "\n--- pk/__init__.py\nfrom .a import g\n--- pk/a.py\nfrom . import b\ndef g(): return b.N"
PACKAGE += "\n--- pk/b.py\nN = <1|2>"
REGISTER = "R = {}\ndef add(fn):\n R[fn.__name__] = fn\n return fn\n"
HERE = "from pathlib import Path\nH = Path(__file__).parent\n"

COUNT = [
    ("def f(): return <1|1.0>", "f() in m.py"),
    ("if (N := <1|2>): pass\ndef f(): return N", "N in m.py"),
    ("globals().update(N=<1|2>)\ndef f(): return N", "the top level in m.py"),
    ("exec('N = <1|2>')\ndef f(): return N", "the top level in m.py"),
    (HERE + "exec((H / 'n.py').read_text())\ndef f(): return N\n--- n.py\nN = <1|2>", "n.py"),
    ("def g(): '<a|b>'\ndef f(): return g.__doc__", "the docstring of g in m.py"),
    ("import inspect\ndef g(): '<a|b>'\ndef f(): return inspect.getdoc(g)", "the docstring of g in m.py"),
    ("'<a|b>'\ndef f(): return dict(description=__doc__)", "the docstring of the top level in m.py"),
    ("'<a|b>'\ndef f(): return __doc__", "the docstring of the top level in m.py"),
    ("import pkgutil\nT = pkgutil.get_data('pk', 't')\ndef f(): return T\n--- pk/t\n<1|2>", "pk/t"),
    ("def g(): return <1|2>\ndef h(): return g()\ndef f(): return h()", "g() in m.py"),
    ("N = <1|2>\nM = N + 1\ndef f(): return M", "N in m.py"),
    ("N = <1|2>\ndef f(n=N): return n", "N in m.py"),
    ("N = 1\nN += <1|2>\ndef f(): return N", "N in m.py"),
    ("ON = <1|0>\nif ON:\n N = 1\nelse:\n N = 2\ndef f(): return N", "ON in m.py"),
    ("N = <1|2>\ndef f(): return [N for N in range(N)]", "N in m.py"),
    ("N = <1|2>\nclass A:\n N = 0\n def m(self): return N\ndef f(): return A().m()", "N in m.py"),
    ("from lib import g as k\ndef f(): return k()" + LIB, "g() in lib.py"),
    ("import lib as k\ndef f(): return k.g()" + LIB, "g() in lib.py"),
    ("def f():\n from lib import g\n return g()" + LIB, "g() in lib.py"),
    ("try:\n from lib import g\nexcept ImportError:\n g = None\ndef f(): return g()" + LIB, "g() in lib.py"),
    ("from lib import g as f" + LIB, "g() in lib.py"),
    ("from lib import *\ndef f(): return h()" + LIB, "g() in lib.py"),
    ("import lib\ndef f(n): return getattr(lib, n)()" + LIB, "g() in lib.py"),
    ("import importlib\ndef f(): return importlib.import_module('lib').h()" + LIB, "g() in lib.py"),
    ("import importlib\ndef f(n): return importlib.import_module(n).h()" + LIB, "g() in lib.py"),
    ("import importlib\ndef f(n): return importlib.import_module(f'pk.{n}')" + PACKAGE, "N in pk/b.py"),
    ("def g(): return <1|2>\ndef f(n): return globals()[n]()", "g() in m.py"),
    ("import sys\ndef g(): return <1|2>\ndef f(n): return getattr(sys.modules[__name__], n)", "g() in m.py"),
    ("from pk import g\ndef f(): return g()" + PACKAGE, "N in pk/b.py"),
    ("import pk.a\ndef f(): return pk.a.g()" + PACKAGE, "N in pk/b.py"),
    ("from ns import a\ndef f(): return a.N\n--- ns/a.py\nN = <1|2>", "N in ns/a.py"),
    ("from math import <floor|ceil> as r\ndef f(): return r(1.5)", "the import of r in m.py"),
    ("class A:\n def m(self): return <1|2>\nclass B(A): pass\ndef f(): return B().m()", "class A in m.py"),
    ("class A:\n n = <1|2>\ndef f(a: 'list[A]'): return a", "class A in m.py"),
    ("def d(fn): return lambda: fn() + <1|2>\n@d\ndef f(): return 0", "d() in m.py"),
    ("def make(n): return lambda: n\nf = make(<1|2>)", "f in m.py"),
    ("from functools import partial\ndef g(n): return n\nf = partial(g, <1|2>)", "f in m.py"),
    ("def g(): return <1|2>\nf = lambda: g()", "g() in m.py"),
    ("for n in ('f',): globals()[n] = lambda: <1|2>", "n in m.py"),
    ("T = {}\nT['x'] = <1|2>\ndef f(): return T", "T in m.py"),
    ("T = {'x': []}\nT['x'].append(<1|2>)\ndef f(): return T", "T in m.py"),
    ("T = {}\nfor _ in 'ab': T['x'] = <1|2>\ndef f(): return T", "T in m.py"),
    ("T = {}\ndef fill(t): t['x'] = <1|2>\nfill(T)\ndef f(): return T", "fill() in m.py"),
    ("N = 0\ndef up(n):\n global N\n N = n\nup(<1|2>)\ndef f(): return N", "N in m.py"),
    (
        "import lib\nlib.N = <1|2>\ndef f(): return lib.g()\n--- lib.py\nN = 0\ndef g(): return N",
        "N in lib.py",
    ),
    (REGISTER + "@add\ndef g(): return <1|2>\ndef f(): return R['g']()", "g() in m.py"),
    ("class P:\n def on(p, fn): return fn\np = P()\np.n = <1|2>\n@p.on\ndef f(): return 0", "p in m.py"),
    ("R = set()\n@R.add\ndef g(): return <1|2>\ndef f(): return R", "g() in m.py"),
    (
        "import plug\nfrom lib import R\ndef f(): return R\n--- lib.py\n" + REGISTER + "\n--- plug.py\n"
        "from lib import add\n@add\ndef g(): return <1|2>",
        "g() in plug.py",
    ),
    (
        "from functools import singledispatch\n@singledispatch\ndef f(x): return 0\n"
        "@f.register\ndef _(x: int): return <1|2>",
        "_() in m.py",
    ),
    (
        "R = []\nclass A:\n def __init_subclass__(c): R.append(c)\nclass B(A): n = <1|2>\ndef f(): return R",
        "class B in m.py",
    ),
    ("class A: pass\nclass B(A):\n n = <1|2>\ndef f(): return A.__subclasses__()", "class B in m.py"),
    ("import os\nos.environ['RC'] = '<1|2>'\ndef f(): return 0", "the setup of os in m.py"),
    ("import os\nN = '<1|2>'\nenv = os.environ\nenv['RC'] = N\ndef f(): return 0", "N in m.py"),
    ("from random import seed\nN = <1|2>\nseed(N)\ndef f(): return 0", "N in m.py"),
    ("import random\ndef up(): random.seed(<1|2>)\nup()\ndef f(): return 0", "up() in m.py"),
    (
        "import decimal\ndecimal.getcontext().Emax = 99999<8|9>\ndef f(): return 0",
        "the setup of decimal in m.py",
    ),
    (
        "import random, up\ndef f(): return random.random()\n--- up.py\nimport random\nrandom.seed(<1|2>)",
        "the setup of random in up.py",
    ),
    (HERE + "P = (H / 'p.txt').read_text()\ndef f(): return P\n--- p.txt\n<1|2>", "p.txt"),
    (
        HERE + "with open(H / 'd' / 'c.json') as o: C = o.read()\ndef f(): return C\n--- d/c.json\n<1|2>",
        "d/c.json",
    ),
    (
        HERE
        + "def g(n): return (H / f'd/{n}.md').read_text()\nP = g('a')\ndef f(): return P\n--- d/a.md\n<1|2>",
        "d/a.md",
    ),
    (
        HERE + "P = [p.read_text() for p in (H / 'd').glob('*.md')]\ndef f(): return P\n--- d/a.md\n<1|2>",
        "d/a.md",
    ),
    (
        HERE + "P = [p.read_text() for p in (H / 'd').iterdir()]\ndef f(): return P\n--- d/a.md\n<1|2>",
        "d/a.md",
    ),
    (
        HERE + "import configparser as c\nC = c.ConfigParser()\nC.read(H / 'a.ini')\ndef f(): return C"
        "\n--- a.ini\n[<a|b>]",
        "a.ini",
    ),
]

DO_NOT_COUNT = [
    "'<a|b>'\nimport argparse\nP = argparse.ArgumentParser(description=__doc__.strip())\ndef f(): return P",
    "'<a|b>'\nimport argparse\ndef g(): argparse.ArgumentParser(epilog=__doc__)\ndef f(): return globals()",
    "A = [0]\nB = A[:]\nB.append(<1|2>)\ndef f(): return A",
    "A = ['a']\nfor name in A: print(name.upper(), <1|2>)\ndef f(): return A",
    "def g(): '<a|b>'\ndef h(): 'c'\ndef f(): return g(), h.__doc__",
    HERE + "def g(n): return (H / f'{n}.md').read_text()\nP = g('a')\ndef f(): return P"
    "\n--- a.md\n\n--- b.md\n<1|2>",
    "import logging\nlogging.getLogger('rc').setLevel(<1|2>)\ndef f(): return 0",
    "import up\ndef f(): return 0\n--- up.py\nimport random\nrandom.seed(<1|2>)",
    "import random\ndef g(): random.seed(<1|2>)\ndef f(): return random.random()",
    HERE + "P = (H / 'p.txt').read_text()\ndef f(): return H\n--- p.txt\n<1|2>",
    HERE + "OUT = H / 'p.txt'\ndef f(): return OUT.read_text()\n--- p.txt\n<1|2>",
    "def f(): return 1 <|# why>",
    'def f():\n <pass|"""Doc.""">\n return <"a"|(\'a\')>',
    "<|'Doc.'\n\n>class A:\n <|'Doc.'>\n n = <16|0x10>\ndef f(): return A",
    "<N = 1|M = 2>\n<M = 2|N = 1>\ndef f(): return N + M",
    "def g(): return <1|2>\nN = <1|2>\ndef f(): return 0",
    "def g(): return <1|2>\ndef f(g): return g",
    "N = <1|2>\ndef f():\n N = 0\n return [N for _ in 'a'], lambda: N",
    "def g(): return <1|2>\ndef f(a): return a.g()",
    "from lib import h<|, g>\ndef f(): return h()" + LIB,
    "import lib\ndef f(): return lib.h()" + LIB,
    "import os<|\nimport os.path>\ndef f(): return os.sep",
    "N = 1\nT = []\nprint(N, T, <1|2>)\nM = T.count(<1|2>)\ndef f(): return N, T",
    "T = []\ndef g(): T.append(<1|2>)\ndef f(): return T",
    "T = []\ndef f(): return T\nif __name__ == '__main__':\n T.append(<1|2>)",
    REGISTER + "@add\ndef g(): return <1|2>\n@add\ndef f(): return 0",
    "import functools as t\n@t.cache\ndef g(): return <1|2>\n@t.cache\ndef f(): return 0",
    "C = {}\ndef memo(fn):\n def w():\n  C[fn] = fn()\n  return C[fn]\n return w\n"
    "@memo\ndef g(): return <1|2>\n@memo\ndef f(): return 0",
    "import hyperchart as hc\nT = []\n@hc.function\ndef f(n: int) -> int:\n T.append(n)\n return len(T)\n"
    "s = hc.state(f(n=<1|2>), transitions={'DONE': 'end'})",
    "import sys\nsys.path.append(__file__[:-4] + '.venv/site-packages')\ndef f():\n import far\n return far.N"
    "\n--- .venv/site-packages/far.py\nN = <1|2>",
]


@pytest.mark.parametrize(("project", "cause"), COUNT)
def test_an_edit_that_a_function_reaches_is_named(tmp_path, project, cause):
    assert causes(tmp_path, project) == [f"{cause} changed"]


@pytest.mark.parametrize(
    "project",
    [
        "A = {'db': {}}\nB = A['db']\nC = B\nC['port'] = <1|2>\ndef f(): return A",
        "A = {'x': []}\nfor each in A.values(): each.append(<1|2>)\ndef f(): return A",
        "import lib\nsetattr(lib, 'N', <1|2>)\nfrom lib import f\n--- lib.py\nN = 0\ndef f(): return N",
    ],
)
def test_a_value_that_is_changed_without_its_name_counts(tmp_path, project):
    assert causes(tmp_path, project)


HOLDER = """import collections, copy, dataclasses, functools, json, random, types
C = {'k': 0, 'db': {}, 'l': []}
def f(): return C
class H:
 def __init__(self, data): self.data, self.own = data, {}
 def put(self, v): self.data['k'] = v
 def note(self, v): self.own['k'] = v
 def __setitem__(self, k, v): self.data[k] = v
 def __enter__(self): return self.data
 def __exit__(self, *_): pass
 def route(self, fn): self.own[fn.__name__] = fn
 def hook(self, fn): self.data['k'] = fn()
 @property
 def view(self): return self.data
 @classmethod
 def of(cls, data): return cls(data)
"""
THROUGH_A_HOLDER = [
    "h = H(C)\nh.data['k'] = <1|2>",
    "h = H(data=C)\nh.put(<1|2>)",
    "h = H(C)\nn = h.put(<1|2>)",
    "h = H(C)\nh['k'] = <1|2>",
    "h = H.of(C)\nh.view['db'].update(k=<1|2>)",
    "h = H(C)\n<|del h.data['k']>",
    "h = H(C)\nh.data |= {'k': <1|2>}",
    "h = H(H(C['l']))\nh.data.data.append(<1|2>)",
    "h = H(None)\nh.data = C\nh.put(<1|2>)",
    "h = H(<C|{}>)\nh.put(1)",
    "h = H(C)\n@h.hook\ndef g(): return <1|2>",
    "h = H(C)\ndef up(n): h.put(n)\nup(<1|2>)",
    "H(C).put(<1|2>)",
    "with H(C) as c: c['k'] = <1|2>",
    "class G(H):\n def __init__(self): super().__init__(C)\nG().put(<1|2>)",
    "class G:\n data = C\nG.data['k'] = <1|2>",
    "class G:\n def __init__(self, c): c['k'] = <1|2>\ng = G(C)",
    "@dataclasses.dataclass\nclass G:\n data: dict\ng = G(C)\ng.data['k'] = <1|2>",
    "h = types.SimpleNamespace(data=C)\nh.data['k'] = <1|2>",
    "h = collections.ChainMap(C)\nh['k'] = <1|2>",
    "r = [C]\nr[0]['k'] = <1|2>",
    "r = []\nr.append(C)\nr[0]['k'] = <1|2>",
    "r = {'c': C}\nfor _, c in r.items(): c['k'] = <1|2>",
    "r = [c for c in [C]]\nr[0].update(k=<1|2>)",
    "r = dict(C)\nr['db']['k'] = <1|2>",
    "r = {**C}\nr['l'] += [<1|2>]",
    "for c in ({}, C): c['k'] = <1|2>",
    "a, b = {}, C\nb['k'] = <1|2>",
    "r = C['l']\nr += [<1|2>]",
    "h = H(C)\ngetattr(h, 'data')['k'] = <1|2>",
    "h = H(C)\nvars(h)['data']['k'] = <1|2>",
    "add = C['l'].append\nadd(<1|2>)",
    "n = C.__setitem__('k', <1|2>)",
    "n = list(map(H(C).put, [<1|2>]))",
    "put = functools.partial(H.put, H(C))\nput(<1|2>)",
    "P = collections.namedtuple('P', 'data')\np = P(C)\np.data['k'] = <1|2>",
    "match [C]:\n case [c]: c['k'] = <1|2>",
    "def up(n):\n global C\n C = n\nfor each in [up]: each(<1|2>)",
    "def get():\n c = 0\n def up():\n  nonlocal c\n  c = C\n up()\n return c\nget()['k'] = <1|2>",
    "h = H(C)\nclass A:\n def __init_subclass__(c): h.put(c.n)\nclass B(A): n = <1|2>",
    "import far\nfrom far import f\ndef up(m): m.N = <1|2>\nup(far)\n--- far.py\nN = 0\ndef f(): return N",
    "c = C or {}\nc['k'] = <1|2>",
    "C = D = {}\nD['k'] = <1|2>",
    "C = json.loads('{\"db\": {}}')\nH(C['db']).put(<1|2>)",
    "C['new'] = {}\nH(C['new']).put(<1|2>)",
    "@functools.cache\ndef get(): return C\nget()['k'] = <1|2>",
    "def up(c): c['k'] = <1|2>\nn = up(C)",
    "def up(c=C): c['k'] = <1|2>\nup()",
    "def up(*a, **k): H(*a, **k).put(<1|2>)\nn = up(C)",
    "def up():\n c = C\n if not c: c = {}\n c['k'] = <1|2>\nup()",
    "def setter(c): return lambda v: c.update(k=v)\nput = setter(C)\nput(<1|2>)",
    "from lib import h\nh.data = C\nh.data['k'] = <1|2>\n--- lib.py\nclass G: pass\nh = G()",
    "import lib\nfrom far import f\nlib.r[0]['k'] = <1|2>\n--- lib.py\nimport far\nr = [far.T]"
    "\n--- far.py\nT = {}\ndef f(): return T",
]
BESIDE_A_HOLDER = [
    "h = H(C)\nn = <1|2>",
    "h = H(C)\nh.note(<1|2>)",
    "h = H(C)\nh.own['k'] = <1|2>",
    "h = H(C)\nh.data = <1|2>",
    "h = H(C)\n@h.route\ndef g(): return <1|2>",
    "h = H(C)\ndef g(): h.put(<1|2>)",
    "h, other = H(C), H({})\nother.put(<1|2>)",
    "r = [C]\nr.append(<1|2>)",
    "r = {'c': C, 'd': {}}\nr['d']['k'] = <1|2>",
    "r = dict(C)\nr['k'] = <1|2>",
    "r = copy.deepcopy(C)\nr['db']['k'] = <1|2>",
    "def but(c):\n c = c.copy()\n c['k'] = <1|2>\n return c\nr = but(C)",
    "import argparse\np = argparse.ArgumentParser(C)\np.add_argument('<a|b>', default=C)",
    "def g(*_): C.clear()\nr = {'g': g}\nn = r.get(<1|2>)",
    "class G:\n def new(g): return G()\nh = H(G())\nh.note(<1|2>)" + "\nh.data = h.data.new()" * 26,
    "def g(n): return n and g(n - 1)\nn = g(<1|2>)" + " + 1" * 400,
]


@pytest.mark.parametrize("project", THROUGH_A_HOLDER + BESIDE_A_HOLDER, ids=lambda text: text[:60])
def test_a_change_by_way_of_another_object_counts_just_if_it_changes_the_value(tmp_path, project):
    results = []

    def look(folder):
        results.append(_usercode.resolve("./m.py", "f", folder)())
        return reach.of_function("./m.py", "f", folder, [folder])

    counts = bool(causes(tmp_path, HOLDER + project, look))
    assert counts == (results[0] != results[1]) == (project in THROUGH_A_HOLDER)


@pytest.mark.parametrize(
    ("text", "file"),
    [
        ("Path(str(H) + '/d/a.md').read_text()", "d/a.md"),
        ("[(H / 'd' / (n + '.md')).read_text() for n in ['a']]", "d/a.md"),
        ("(H / 'd/{n}.md'.format(n='a')).read_text()", "d/a.md"),
        ("(H / ('d/%s.md' % 'a')).read_text()", "d/a.md"),
        ("Path(__file__).with_suffix('.md').read_text()", "m.md"),
        ("prompts.get('a')", "d/a.md"),
        ("Sub('a.md').t", "d/a.md"),
        ("[(H / (n + '.md')).read_text() for n in Path('.').parts]", None),
        ("prompts.name('d/b.md')", None),
    ],
)
def test_a_file_that_is_read_at_import_counts_however_its_name_is_put_together(tmp_path, text, file):
    project = HERE + "class Base:\n def text(self, n): return (H / 'd' / n).read_text()\n"
    project += (
        "class P(Base):\n def get(self, n): return self.text(n + '.md')\n def name(self, n): return n\n"
    )
    project += "class Init(Base):\n def __init__(self, n): self.t = self.text(n)\nclass Sub(Init): pass\n"
    project += "prompts = P()\n" * text.startswith("prompts") + f"T = {text}\ndef f(): return T"
    project += "".join(f"\n--- {name}\n<1|2>" for name in ("m.md", "d/a.md", "d/b.md"))
    assert causes(tmp_path, project) == ([f"{file} changed"] if file else [])


@pytest.mark.parametrize("project", DO_NOT_COUNT)
def test_an_edit_that_a_function_does_not_reach_changes_nothing(tmp_path, project):
    assert causes(tmp_path, project) == []


CHECKED = "import hyperchart as hc\nfrom typing import Annotated\nfrom pydantic import AfterValidator\n"


@pytest.mark.parametrize(
    ("project", "expected"),
    [
        ("N = <1|2>\nT = Annotated[int, AfterValidator(lambda n: n + N)]", ["N in m.py changed"]),
        ("N = <1|2>\nT = Annotated[int, AfterValidator(lambda n: n)]", []),
    ],
)
@pytest.mark.parametrize("named", [True, False])
def test_a_contract_reaches_what_its_validators_do(tmp_path, project, expected, named):
    def look(folder):
        namespace = _usercode.names.namespace_of("./m.py", folder)
        _usercode.files.executed(namespace).unnamed_types["int#1"] = lambda: namespace["T"]
        return reach.of_contract(
            {"module": "./m.py", "name": "list[T]" if named else "int#1"}, folder, [folder]
        )

    assert causes(tmp_path, CHECKED + project, look) == expected


def test_a_function_with_no_file_reaches_its_helpers_and_captured_values(tmp_path, monkeypatch):
    def look(n, m):
        monkeypatch.setitem(sys.modules, "typed_in", module := type(sys)("typed_in"))
        exec(f"def g(): return {n}\ndef make(m): return lambda: g() + m\nf = make({m})", vars(module))
        return reach.of_function("typed_in", "f", tmp_path, [tmp_path])

    assert look(1, 1) == look(1, 1)
    assert reach.changes(look(1, 1), look(2, 1)) == ["g() changed"]
    assert reach.changes(look(1, 1), look(1, 2)) == ["what a lambda holds changed"]


@pytest.mark.parametrize("folder", ["charts", "elsewhere"])
def test_an_edit_counts_once_it_is_loaded_and_then_it_is_what_runs(tmp_path, folder):
    project = f"\n--- hyperchart.toml\n\n--- charts/c.py\nfrom {folder}.near import g\ndef f(): return g()"
    project += f"\n--- {folder}/near.py\nfrom far.away import g\n--- far/away.py\ndef g(): return <1|22>"
    charts = tmp_path / "charts"
    write(tmp_path, project, 0)
    before = reach.of_function("./c.py", "f", charts, [charts, tmp_path])
    write(tmp_path, project, 1)
    assert reach.of_function("./c.py", "f", charts, [charts, tmp_path]) == before
    _usercode.reload_edited()
    after = reach.of_function("./c.py", "f", charts, [charts, tmp_path])
    assert reach.changes(before, after) == ["g() in ../far/away.py changed"]
    assert _usercode.resolve("./c.py", "f", charts)() == 22


def test_a_value_cannot_be_told_from_its_own_hash_and_yet_every_edit_counts(tmp_path):
    by_hash = {}
    for pin in range(300):
        (tmp_path / "pins.py").write_text(f"PIN = {pin}")
        if pin == 0:
            write(tmp_path, "def f():\n from pins import PIN\n return PIN", 0)
        found = reach.of_function("./m.py", "f", tmp_path, [tmp_path])
        if (twin := by_hash.setdefault(found["PIN in pins.py"], found)) is not found:
            assert reach.changes(twin, found) == ["a value that f() in m.py reads changed"]
            return
    pytest.fail("each value has a hash of its own")


SAMPLE = r"""
@d(1, *a, k=-2.5)
async def f(a, /, b: int = 0, *c, d, e=None, **g) -> "T":
    async with a as (x, y):
        yield f"{a!r:>{b}} and " "more" f"{c=}{d:{e}}{{", u"\N{SNOWMAN}\U0001fae8", b"\0", {**g, 1: 2j}
    match a:
        case [0, *r] | {"k": False, **r} | P(x=None) if r: del a[1:2, ...]
    try: from ..p import q as z
    except* E as e: raise X from e
class C(B, metaclass=M):
    n: int = [i for i in j if (k := i)]
"""


def test_hashes_are_the_same_on_every_version_of_python():
    assert syntax.hash_of(parsing.tree_of(SAMPLE).body) == "c01d0b3b447f656311ad"


def test_hashes_are_the_same_in_every_process(tmp_path):
    write(tmp_path, "from pk import *\nS = {'a', 'b', 'c'}\ndef f(): return g(), S, globals()" + PACKAGE, 0)
    program = "from hyperchart._usercode import reach; import pathlib; d = pathlib.Path.cwd()\n"
    program += "print(reach.of_function('./m.py', 'f', d, [d]))"
    env = {**os.environ, "PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=env, text=True)
    assert printed.strip() == str(reach.of_function("./m.py", "f", tmp_path, [tmp_path]))


FILES = {
    "s.sh": "",
    "plain": "",
    "data.txt": "",
    "my tool": "#!/bin/sh",
    "tool": "#!/usr/bin/env python3\nimport lib",
    "run.py": "import json, lib\ndef later():\n from pk import a",
    "lib.py": "",
    "pk/__init__.py": "",
    "pk/__main__.py": "from .a import *",
    "pk/a.py": "",
    "pk/unused.py": "",
    "charts/near.py": "import beside",
    "charts/beside.py": "",
    "charts/adds.py": "import sys\nsys.path.insert(0, 'vendor')\nimport extra",
    "vendor/extra.py": "",
    ".venv/pyvenv.cfg": "",
    ".venv/bin/pytest": "#!/bin/sh",
    "node_modules/x/cli.js": "",
}
RUN = ["lib.py", "pk/__init__.py", "pk/a.py", "run.py"]
NEAR = ["charts/beside.py", "charts/near.py"]


@pytest.mark.parametrize(
    ("words", "names"),
    [
        (["sh", "s.sh", "data.txt", "plain", "missing.sh", "x" * 5000, "\0"], ["s.sh"]),
        (["sh", "plain"], ["plain"]),
        (["sh", "-eu", "plain", "-v", "data.txt"], ["plain"]),
        (["python", "-u", "plain"], ["plain"]),
        (["python", "-c", "n=1", "-v", "data.txt"], []),
        (["sh", "-c", "python3 - <<'END' | cat\nimport lib\nEND\necho import pk"], ["lib.py"]),
        (["./my tool"], ["my tool"]),
        (["./tool"], ["lib.py", "tool"]),
        (["python3", "-u", "run.py"], RUN),
        (["uv", "run", "python", "-m", "pk"], ["pk/__init__.py", "pk/__main__.py", "pk/a.py"]),
        (["python", "-m", "pk.a"], ["pk/__init__.py", "pk/a.py"]),
        (["python", "-m", "pytest", "-m", "slow"], []),
        (["python", "-c", "import lib"], ["lib.py"]),
        (["python", "charts/adds.py"], ["charts/adds.py", "vendor/extra.py"]),
        (["env", "PYTHONPATH=vendor", "python", "-m", "extra"], ["vendor/extra.py"]),
        (["bash", "-ec", "cat data.txt|'./my tool';sh s.sh>lib.py"], ["my tool", "s.sh"]),
        (["sh", "-c", 'python "$HYPERCHART_CHART_DIR/near.py"'], NEAR),
        (["sh", "-c", 'cd "${HYPERCHART_CHART_DIR}" && python near.py'], NEAR),
        (["sh", "-c", 'echo "$(sh s.sh)"'], ["s.sh"]),
        (["sh", "-c", "sh s.sh # it's fine"], ["s.sh"]),
        (["x", "--file=s.sh"], ["s.sh"]),
        ([".venv/bin/pytest", "node_modules/x/cli.js", "/bin/sh", "lib.py::test"], ["lib.py"]),
    ],
)
def test_a_script_reaches_the_programs_that_it_names(tmp_path, words, names):
    write(tmp_path, "".join(f"\n--- {name}\n{text}" for name, text in FILES.items()), 0)
    assert list(reach.script_files(words[0], words[1:], tmp_path, tmp_path / "charts", [tmp_path])) == names


def test_the_imports_of_a_script_are_found_again_after_an_edit(tmp_path, monkeypatch):
    monkeypatch.setattr("hyperchart._stamps._TICK_NS", 0)
    found = []
    (tmp_path / "m.py").write_text("import a")
    for name, text in (("other.py", ""), ("a.py", "print 1"), ("a.py", "import ns.b"), ("ns/b.py", "")):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        found.append(list(reach.script_files("python", ["m.py"], tmp_path, tmp_path, [tmp_path])))
    assert found == [["m.py"], ["a.py", "m.py"], ["a.py", "m.py"], ["a.py", "m.py", "ns/b.py"]]


def test_a_file_that_is_rewritten_at_once_gets_a_new_hash(tmp_path):
    found = set()
    for text in "abc":
        (tmp_path / "file").write_text(text)
        found.add(reach.file_hash(tmp_path / "file"))
    assert len(found) == 3


def test_a_copy_of_the_engines_source_in_the_project_is_not_what_a_function_imports(tmp_path):
    (tmp_path / "src/hyperchart").mkdir(parents=True)
    (tmp_path / "src/hyperchart/__init__.py").write_text("def context():\n    return 1\n")
    (tmp_path / "m.py").write_text("import hyperchart as hc\n\ndef f():\n    return hc.context()\n")
    names = reach.of_function("./m.py", "f", tmp_path, [tmp_path])
    assert "f() in m.py" in names and not any("src/" in name for name in names)
