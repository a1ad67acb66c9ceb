"""A real `git http-backend` behind Basic authentication, as a route for an origin."""

import base64
import subprocess
from pathlib import Path

from tests.lab.namespace import SYSTEM_PATH
from tests.lab.origin import Response
from tests.lab.server import Request

_ENVIRONMENT = {"PATH": SYSTEM_PATH, "GIT_CONFIG_NOSYSTEM": "1"}


class GitServer:
    """Serves /app.git, whose branch `main` has one commit, to any user with the password."""

    def __init__(self, folder: Path, password: str) -> None:
        self._repository = folder / "app.git"
        self._password = password
        self._repository.mkdir()
        self.git("init", "--bare", "--initial-branch=main")
        history = "commit refs/heads/main\ncommitter Lab <lab@git.test> 0 +0000\ndata 0\n"
        self.git("fast-import", "--quiet", stdin=history + "M 644 inline README\ndata 6\nhello\n")

    def git(self, *arguments: str, stdin: str = "") -> str:
        command = ["git", "-C", str(self._repository), *arguments]
        return subprocess.check_output(command, env=_ENVIRONMENT, input=stdin, text=True)

    def _is_authorized(self, request: Request) -> bool:
        scheme, _, token = (request.header("Authorization") or "").partition(" ")
        return (
            scheme == "Basic"
            and base64.b64decode(token).decode().partition(":")[2] == self._password
        )

    def __call__(self, request: Request) -> Response:
        if not self._is_authorized(request):
            return Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})

        variables = {
            "GIT_PROJECT_ROOT": str(self._repository.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "lab",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.target.partition("?")[2],
            "CONTENT_TYPE": request.header("Content-Type") or "",
            "HTTP_CONTENT_ENCODING": request.header("Content-Encoding") or "",
            "HTTP_GIT_PROTOCOL": request.header("Git-Protocol") or "",
        }
        output = subprocess.check_output(
            ["git", "http-backend"], env=_ENVIRONMENT | variables, input=request.body
        )

        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return Response(body, int(headers.pop("Status", "200").split()[0]), headers)
