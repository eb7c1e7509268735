"""A stand-in for the Hub, on the loopback interface: enough of its API to push a model and load it again."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repos, self.private, self.refuses_commits, self.commits = {}, {}, False, 0
        self.gated = set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def sha(self, repo):
        return hashlib.sha1(repr(sorted(self.repos[repo].items())).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_POST(self):
        hub, path, body = self.server, urlsplit(self.path).path, self.rfile.read(int(self.headers["Content-Length"]))
        if path == "/api/validate-yaml":
            return self.answer({})
        if self.headers["Authorization"] != "Bearer hf_test":
            return self.answer({"error": "Invalid credentials"}, 401)
        if path == "/api/repos/create":
            asked = json.loads(body)
            repo = f"{asked['organization'] or 'me'}/{asked['name']}"
            hub.repos.setdefault(repo, {})
            hub.private.setdefault(repo, asked.get("private") or asked.get("visibility") == "private")
            return self.answer({"url": f"{hub.url}/{repo}"})
        repo, action = re.fullmatch(r"/api/models/(.+)/(preupload|commit)/main", path).groups()
        if action == "preupload":
            files = json.loads(body)["files"]
            return self.answer(
                {"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in files]}
            )
        if hub.refuses_commits:
            return self.answer({"error": "Storage quota reached"}, 403)
        entries, hub.commits = list(map(json.loads, body.splitlines())), hub.commits + 1
        for entry in entries:
            if entry["key"] == "deletedFile":
                del hub.repos[repo][entry["value"]["path"]]
        files = [entry["value"] for entry in entries if entry["key"] == "file"]
        hub.repos[repo] |= {file["path"]: base64.b64decode(file["content"]) for file in files}
        return self.answer({"commitUrl": f"{hub.url}/{repo}/commit/{hub.sha(repo)}", "commitOid": hub.sha(repo)})

    def do_GET(self):
        hub, parts = self.server, unquote(urlsplit(self.path).path).strip("/").split("/")
        is_api = parts[0] == "api"
        repo, rest = "/".join(parts[2 * is_api :][:2]), parts[2 * is_api + 2 :]
        if repo not in hub.repos:
            return self.answer({}, 404, X_Error_Code="RepoNotFound")
        if repo in hub.gated and not is_api:
            return self.answer({}, 403, X_Error_Code="GatedRepo")
        files, sha = hub.repos[repo], hub.sha(repo)
        if is_api and rest[:1] != ["tree"]:
            siblings = [{"rfilename": name} for name in files]
            return self.answer({"id": repo, "sha": sha, "private": hub.private.get(repo, False), "siblings": siblings})
        digests = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
        if is_api and len(rest) == 2:
            return self.answer([{"type": "file", "path": n, "size": len(files[n]), "oid": digests[n]} for n in files])
        if (name := "/".join(rest[2:])) not in files:
            return self.answer({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=sha)
        return self.answer(files[name], X_Repo_Commit=sha, ETag=f'"{digests[name]}"')

    do_HEAD = do_GET
