import re
import subprocess
import sys

from app.web.routes import FOLDER


def test_scripts_are_compressed_and_revalidated_under_a_policy(client):
    for path in ("/", "/console/main.js", "/console/plotly.min.js"):
        reply = client.get(path).raise_for_status()
        assert "default-src 'self';" in reply.headers["Content-Security-Policy"]
        assert reply.headers["Cache-Control"] == "no-cache"
    assert reply.num_bytes_downloaded < len(reply.content) / 2
    assert client.get(path, headers={"If-None-Match": reply.headers["ETag"]}).status_code == 304


def test_no_script_turns_text_into_markup():
    scripts = {path.name: path.read_text() for path in FOLDER.rglob("*.js")}
    assert "dom.js" in scripts
    assert not [name for name, text in scripts.items() if re.search(r"HTML\b|document\.write|\beval\b", text)]


def test_the_api_serves_plotly_without_importing_it():
    serve = "import sys, fastapi, app.web.routes as web; web.add_console(fastapi.FastAPI())"
    subprocess.run([sys.executable, "-c", f"{serve}; sys.exit('plotly' in sys.modules)"], check=True)
