"""A chart in which a gate stands between the writer of a file and its reader."""

from support.documents import chart, gate, ref, sh

TEXT = {"artifacts": {"text": "a.txt"}}


def publishing(make="echo draft > a.txt", made=TEXT, **ask):
    """`publish` copies the artifact to `published`."""
    return chart(
        {
            "draft": sh(make, "ask", action=made),
            "ask": gate("Publish a.txt?", routes={"YES": "publish", "NO": "done"}, **ask),
            "publish": sh('cat "$FILE" > published', env={"FILE": ref("artifact_of('draft')")}),
        }
    )


def with_a_shape():
    shape = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    made = {"artifacts": {"text": {"path": "a.txt", "shape": shape}}}
    return publishing("""echo '{"n": 1}' > a.txt""", made)
