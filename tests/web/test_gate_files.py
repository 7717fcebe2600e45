"""A changed file at a gate, over HTTP and in Chromium."""

from playwright.sync_api import expect
from support.reviews import publishing, with_a_shape


def parked(project, document):
    project.write("c.json", document)
    return project.json("run", "c.json", "--run-id", "r", status=3)["gates"][0]["seq_id"]


def test_a_request_says_what_to_do_with_a_changed_file(project, serve):
    answer, served = {"gate": parked(project, publishing()), "event": "YES"}, serve()
    project.write("a.txt", "mine\n")
    assert served.request("/api/runs/r/respond", body=answer).code == "ARTIFACT_CHANGED"
    assert served.request("/api/runs/r/respond", body=answer | {"edits": "pinned"}).code == "INVALID_REQUEST"
    assert served.request("/api/runs/r/resume", body={"edits": "discard"}).code == "INVALID_REQUEST"
    served.json("/api/runs/r/respond", body=answer | {"edits": "discard"})
    project.wait_for_status("complete")
    assert project.read("published") == "draft\n"


def test_the_form_offers_the_choice_and_the_page_shows_the_kept_version(project, serve, page):
    parked(project, with_a_shape())
    page.goto(serve().address)
    page.get_by_label("Inbox").get_by_role("link", name="Publish a.txt?").click()
    yes, choice = page.locator(".choice", has_text="YES"), page.get_by_label("Changed files")
    expect(yes).to_be_visible()
    expect(choice).to_have_count(0)
    project.write("a.txt", "{}")
    yes.click()
    expect(page.locator(".trouble").first).to_contain_text("a.txt (changed)")
    choice.select_option("keep")
    yes.click()
    expect(page.locator(".trouble").first).to_contain_text("does not fit its shape")
    project.write("a.txt", '{"n": 2}')
    yes.click()
    expect(page.locator(".facts .pill").first).to_have_text("complete")
    assert project.read("published") == '{"n": 2}'
    page.locator(".attempt > summary").click()
    page.get_by_role("button", name="Changes", exact=True).click()
    expect(page.locator(".diff :is(ins, del)")).to_have_text(['-{"n": 1}', '+{"n": 2}'])
    assert len(page.complaints) == 2 and all("400 (Bad Request)" in each for each in page.complaints)
    page.complaints.clear()
