import re
from pathlib import Path

from support.cli import Project
from support.manual import follow, page

import hyperchart._actions

PAGE = (Path(__file__).parents[2] / "docs/actions.md").read_text()


def test_the_example_gives_the_output_that_the_manual_states(tmp_path):
    project = Project(tmp_path)
    project.write("chart.yaml", PAGE.split("```yaml")[1].split("```")[0])
    project.write("steps.py", PAGE.split("```python")[1].split("```")[0])
    assert f"output is `{project.json('run', 'chart.yaml')['output']}`" in PAGE


def test_the_section_on_arguments_can_be_followed(tmp_path):
    follow(PAGE.partition("### Arguments")[2].partition("### Processes")[0], Project(tmp_path))


def test_the_manual_has_every_code_that_an_action_can_fail_with():
    package = Path(hyperchart._actions.__file__).parent
    files = [
        file
        for file in package.rglob("*.py")
        if not {"agents", "worktrees"} & set(file.relative_to(package).parts)
    ]
    source = "".join(file.read_text() for file in files)
    codes = set(re.findall(r'(?:ActionFault|Failure)\(\s*"([A-Z_]+)"', source))
    assert codes and {code for code in codes if f"`{code}`" not in PAGE} == set()


def test_the_page_on_files_can_be_followed(tmp_path):
    follow(page("files.md"), Project(tmp_path))
