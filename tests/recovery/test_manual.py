from support import manual
from support.cli import Project


def test_the_page_on_recovery_can_be_followed(tmp_path):
    manual.follow(manual.page("recovery.md"), Project(tmp_path))


def test_the_page_on_reuse_can_be_followed(tmp_path):
    manual.follow(manual.page("reuse.md"), Project(tmp_path))
