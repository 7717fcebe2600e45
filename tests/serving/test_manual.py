from support.manual import follow, page
from support.services import require
from support.serving import TOKEN, serving


def test_the_page_on_triggers_can_be_followed(project):
    follow(page("triggers.md"), project)


def test_the_page_on_serve_can_be_followed(project):
    require("curl", "curl", setup="")
    with serving(project) as served:
        project.env |= {"SERVER": served.url, "HYPERCHART_TOKEN": TOKEN}
        follow(page("serve.md"), project)
