"""Whom the server answers, and how it refuses."""

import http.client
import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from PIL import Image

from tests.paint.driver import Server

EDIT = {"key": "k", "tab": "t"}
MARKING = EDIT | {"image": 0, "checksum": None, "label": None}
STROKE = MARKING | {"kind": "stroke", "size": 3, "points": [[1, 1]]}
ACCEPT = MARKING | {"kind": "accept", "point": [1, 1], "box": [0, 0, 9, 9], "parts": []}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    Image.new("RGB", (40, 30)).save(folder / "a.png")
    (folder / "notes.txt").write_text("private")
    with Server(folder, "--encoder", "none") as server:
        yield server
    assert not list((folder / "painted/masks").iterdir())


def ask(server, path, body=None, headers=(), token=None):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=180)
    prefix = urlsplit(server.address).path if token is None else token
    connection.request("GET" if body is None else "POST", prefix + path, body, dict(headers))
    response = connection.getresponse()
    answer = response.status, response.read().decode(errors="replace")
    connection.close()
    return answer


def test_it_answers_only_its_own_page(server):
    assert ask(server, "state", headers={"Origin": f"http://127.0.0.1:{server.port}"})[0] == 200
    for path, body in (
        ("", None),
        ("state", None),
        ("thumbnails/0", None),
        ("edit", json.dumps(STROKE)),
    ):
        for token in ("/", "/0123/", urlsplit(server.address).path[:-2] + "/"):
            assert ask(server, path, body, token=token)[0] == 403
        for name, value in (
            ("Host", "example.test"),
            ("Origin", "http://example.test"),
            ("Origin", "null"),
        ):
            assert ask(server, path, body, {name: value})[0] == 403


def test_it_listens_on_the_loopback_address_alone(server):
    if not (table := Path("/proc/net/tcp")).exists():
        pytest.skip("this system does not list its sockets")
    rows = [line.split() for line in table.read_text().splitlines()[1:]]
    own = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{server.port:04X}")]
    assert own == [f"0100007F:{server.port:04X}"]


@pytest.mark.parametrize(
    "path",
    [
        "notes.txt",
        "../guard.py",
        "%2e%2e/guard.py",
        "images/1",
        "images/notes.txt",
        "tiles/x/0/0/0/0",
    ],
)
def test_it_serves_nothing_but_the_page_and_the_images(server, path):
    assert ask(server, path)[0] == 404


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("{", 400, "Invalid JSON"),
        ("[" * 9999, 400, "Invalid JSON"),
        (STROKE | {"kind": "blur"}, 400, "blur"),
        (STROKE | {"size": 10**6}, 400, "size"),
        (STROKE | {"points": [[1, float("nan")]]}, 400, "points"),
        (STROKE | {"points": [[1, 1]] * 2001}, 400, "at most 2000"),
        (STROKE | {"points": [[1, 1], [1e7, 1]]}, 400, "far outside"),
        (STROKE | {"label": "gone"}, 400, "has been deleted"),
        (STROKE | {"image": 9}, 404, "no image 9"),
        (EDIT | {"kind": "join", "label": "BACKGROUND", "target": None}, 400, "cannot be deleted"),
        (EDIT | {"kind": "undo", "step": "unknown"}, 400, "left out"),
        (ACCEPT | {"label": "BACKGROUND"}, 400, "click again"),
        (MARKING | {"kind": "outline", "rings": [[[1, 1]]]}, 400, "rings"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_malformed_edit_is_refused_with_its_cause(server, body, status, cause):
    body = body if isinstance(body, str) else json.dumps(body)
    key = json.loads(ask(server, "state")[1])["classes"][0]["key"]
    found, text = ask(server, "edit", body.replace("BACKGROUND", key))
    assert (found, cause in text) == (status, True), text


def test_an_oversized_request_is_refused_unread(server):
    assert ask(server, "edit", "", {"Content-Length": str(10**10)}) == (
        413,
        "the request is past the limit of 262,144 bytes",
    )
    assert ask(server, "edit", "", {"Transfer-Encoding": "chunked"})[0] == 411
    assert ask(server, "tiles/picture/0/99999/0/0")[0] == 400
    assert ask(server, "tiles/picture/0/0/5/0")[0] == 400
    assert ask(server, "tiles/picture/0/0/0/0?planes=0,1,3")[0] == 400


def test_a_stroke_beside_the_image_changes_nothing(server):
    status, text = ask(server, "edit", json.dumps(STROKE | {"points": [[-50, -50], [-40, 900]]}))
    assert (status, json.loads(text)["state"]["undo"]) == (200, [])
