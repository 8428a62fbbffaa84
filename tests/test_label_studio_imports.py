"""Label Studio's paid editions, which import in the background: the real SDK, and a server that follows its types."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from imfl_pl.annotators.people import label_studio

pytestmark = pytest.mark.slow  # the SDK is an extra


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        if "/import" in self.path:
            server.imports.append(body)
            return self.send({"import": len(server.imports)})
        server.projects.append(body | {"id": 1})
        return self.send(server.projects[0])

    def do_GET(self):
        server, is_first_page = self.server, "page=" not in self.path or "page=1&" in f"{self.path}&"
        if "/imports/" in self.path:
            status = server.states.pop(0) if server.states else "in_progress"
            if status == "completed":
                server.tasks += [task | {"id": n, "annotations": []} for n, task in enumerate(server.imports[-1])]
            return self.send({"status": status, "error": "the disk is full" if status == "failed" else None})
        if "/tasks" in self.path:
            return self.send({"tasks": server.tasks * is_first_page, "total": len(server.tasks)})
        return self.send({"results": server.projects * is_first_page, "count": 1} if "/projects" in self.path else [])

    def send(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


def test_an_import_in_the_background_is_waited_for(project, monkeypatch):
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", "a-legacy-token")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.projects, server.imports, server.tasks, server.states = [], [], [], ["created", "failed"]
        url = f"http://127.0.0.1:{server.server_port}"
        project.config["annotation"]["human"] = {"class_path": "LabelStudio", "init_args": {"url": url}}
        project.fit(code=1)
        assert "the disk is full" in project.err and len(server.imports) == 1

        with monkeypatch.context() as hasty:
            hasty.setattr(label_studio, "LONGEST_IMPORT", 0)
            for _ in range(2):
                project.fit(code=1)
                assert "still importing" in project.err and len(server.imports) == 2
        server.states = ["in_progress", "completed"]
        project.fit(code=75)
        assert len(server.imports) == 2 and len(server.tasks) == 6
        server.shutdown()
