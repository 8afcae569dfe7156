"""The widget's own script, on a model that notes what it is given to send."""

from explorer.view import assets

# The kernel serves a viewer that does nothing but ask for a document with so long a key.
_ASK = """async ([code, length]) => {
  const viewer = `export const mount = (el, host) => void host.read("é".repeat(${length})).catch(globalThis.done)`;
  const stream = new Blob([viewer]).stream().pipeThrough(new CompressionStream("gzip"));
  const zipped = await new Response(stream).arrayBuffer();
  const outcome = new Promise((resolve) => (globalThis.done = resolve));
  let reply;
  const model = {
    get: () => `build ${length}`,
    on: (_, listener) => (reply = listener),
    send: ({ id, key }) => (key === "viewer.js" ? reply({ id }, [new DataView(zipped)]) : done("sent")),
  };
  const widget = await import(URL.createObjectURL(new Blob([code], { type: "text/javascript" })));
  widget.default.render({ model, el: document.createElement("div") });
  return String(await outcome);
}"""


def test_a_request_that_would_drop_the_connection_is_refused(tab, tmp_path):
    blank = tmp_path / "blank.html"
    blank.write_text("<!doctype html>")
    tab.goto(blank.as_uri())
    assert tab.evaluate(_ASK, [assets.script("widget.js"), 5_000_000]) == "sent"
    assert "10.6 MB, more than Jupyter sends" in tab.evaluate(_ASK, [assets.script("widget.js"), 5_300_000])
