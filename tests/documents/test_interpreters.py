"""A value never becomes code. In these command lines, `@` stands for an expression."""

import shlex

import pytest
from support.checking import chart, diagnostics, errors, fan_out, from_yaml, step
from support.world import Bench

REF = "${{ arg('x') }}"

CODE = r"""
sh -c 'echo @'
sh -c @
/bin/bash -lc 'echo @'
bash -cl 'echo @'
bash -c -e 'echo @'
bash -ec -- 'echo @'
bash -o pipefail -c 'echo @'
bash -euo pipefail -c 'echo @'
bash +x +o history --norc --rcfile rc -c 'echo @'
zsh -c 'echo @'
fish --command=@
busybox ash -c @
python3.12 -c 'print(@)'
.venv/bin/python -u -W ignore -X dev -c 'print(@)'
python -Ic 'print(@)'
python '-cprint(@)'
python3.13t -c @
Python.exe -c @
python -@
node -e 'f(@)'
node '--eval=f(@)'
node -p 'f(@)'
node -pe 'f(@)'
node --print=@
node -r mod --input-type module --eval @
node --@
deno eval --ext ts @
bun -e @
perl -e 'print @'
perl -pi.save -e 1 -e 's/a/@/' file
perl -lane @
perl -M@ tool.pl
ruby -r json -e 'puts @'
php -d x=1 -r @
lua5.4 -e @
Rscript -e @
awk '{ print @ }' file
gawk -F , -v n=1 -- @
sed -n 's/a/@/' file
sed file -e @
jq -r --arg a b '.@'
pwsh -NoProfile -Command Write-Output @
pwsh -ExecutionPolicy Bypass -c @
powershell.exe Get-Item @
ssh -p 22 host ls @
ssh -o ProxyCommand=@ host
su root -c @
watch -n 1 ls @
env sh -c @
/usr/bin/env -i -u HOME A=b/c python3 -c @
env -S 'sh -c' @
env -S 'echo @'
timeout 5 sh -c @
timeout -s KILL --preserve-status @ bash -c @
sudo -E -u root nice -n 5 env A=1 sh -c @
uv run --with rich --frozen python -c @
uv run --python python3.12 --index-url http://x -- python -c @
conda run -n base python -c @
xargs -0 -n 1 sh -c 'echo @'
flock -n lock -c @
flock lock sh -c @
npx -c @
docker run --rm -v a:b image sh -c @
find . -exec true ';' -exec sh -c @ ';'
""".strip().splitlines()

DATA = r"""
sh -c 'echo "$1"' _ @
sh -c 'echo "$0"' @
bash -o @ -c true
bash script.sh -c @
bash @
python script.py @
python script.py -c @
python -m pytest -c @
python -c 'print(1)' -c @
python -W@ script.py
python @/tool.py
node app.js -e @
node --enable-source-maps app.js -p @
node -p -e 'f()' @
node -p 'f()' @
node --max-old-space-size=@ app.js
deno run app.ts eval @
perl -e 'print @ARGV' -- @
ruby -I @ tool.rb -e @
awk -v n=@ '{ print n }' @
awk -f prog.awk @
sed -e p @
sed -i s/a/b/ @
jq --arg a @ . @
pwsh -File tool.ps1 -c @
ssh @ uptime
grep -c @ file
grep python -c @
echo sh -c @
git -c @ log
shellcheck -c @
python-config -c @
env A=@ sh -c 'echo "$A"'
env -i ls -S @
timeout @ grep sh -c @
sudo -u node ls -p @
uv run --python python3.12 pytest -c @
uv run python script.py -c @
npx --yes eslint -c @
docker run --name node -e A=@ image
find . -name sed -newer @
""".strip().splitlines()


def script(line):
    command, *args = shlex.split(line)
    return {
        "command": command,
        "args": [word.replace("@ARGV", "$ARGV[0]").replace("@", REF) for word in args],
    }


def test_a_ref_in_program_text_is_an_error():
    assert [
        line for line in CODE if errors(chart({"s": step(action=script(line))})) != ["VALUE_AS_CODE"]
    ] == []


def test_a_ref_that_is_only_an_argument_is_passed():
    for line in DATA:
        bench = Bench(chart({"s": step(action=script(line))}), {"x": "a b"}).settle()
        assert bench.active == ["s"], line
        assert "a b" in " ".join(bench.work("s").request.argv), line


def test_guards_and_setups_are_held_to_it_too():
    bad = script("sh -c @")
    assert errors(chart({"s": step(validate={"kind": "script", **bad})})) == ["VALUE_AS_CODE"]
    assert errors(chart({"m": fan_out({"s": step()}, worktree={"setup": bad})})) == ["VALUE_AS_CODE"]


def test_the_fix_is_a_script_that_passes():
    for line in CODE:
        [found] = diagnostics(chart({"s": step(action=script(line))}))
        if line.endswith("-@"):
            continue
        action = from_yaml("{" + found.fix.partition("as in ")[2].rpartition("; for the")[0] + "}")
        assert action["env"] == {"VALUE": REF}
        assert errors(chart({"s": step(action=action)})) == [], line


@pytest.mark.parametrize(
    ("line", "value", "said"),
    [
        ("sh @", ["-c", "true"], "as an option"),
        ("sh @ true", "-c", "as an option"),
        ("sh @ true", "+x", "as an option"),
        ("python @", "-cprint(1)", "as an option"),
        ("node -e 1 @", "--eval=2", "as an option"),
        ("perl -e 1 @", ["-e", "2"], "as an option"),
        ("sed p @", "--expression=e true", "as an option"),
        ("pwsh @", ["-c", "1"], "as an option"),
        ("env @", ["sh", "-c", "true"], "as an option"),
        ("env @", "-Ssh -c true", "as code"),
        ("timeout 5 @ -c @", "sh", "as code"),
        ("uv run @", ["awk", "BEGIN { }"], "as code"),
        ("bash @ -c 'echo ${{ visit() }}'", [], "as code"),
        ("bash -o @", ["pipefail", "-c", "true"], "as an option"),
    ],
)
def test_a_value_that_would_turn_into_code_fails_the_run_before_anything_starts(line, value, said):
    bench = Bench(chart({"s": step(action=script(line))}), {"x": value}).settle()
    error = bench.run.ended.error
    assert (error.code, error.path, bench.started) == ("EXPRESSION_FAILED", "s", [])
    assert said in error.message


def test_a_choice_among_constants_may_spell_an_option_and_hides_no_program_text():
    flag = "\"${{ ['-x'] if arg('x') else [] }}\""
    for value, argv in (True, ("-x", "tool.sh")), (False, ("tool.sh",)):
        bench = Bench(chart({"s": step(action=script(f"bash {flag} tool.sh"))}), {"x": value}).settle()
        assert bench.work("s").request.argv == argv
    assert errors(chart({"s": step(action=script(f"bash {flag} -c @"))})) == ["VALUE_AS_CODE"]


def test_an_expression_in_the_command_is_an_error():
    assert errors(chart({"s": step(action={"command": REF})})) == ["INVALID_FIELD"]
