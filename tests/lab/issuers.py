"""Servers that hand out credentials, and check what they are sent as the real ones do."""

import base64
import json
import secrets
import threading
import time
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any
from urllib.parse import parse_qsl, unquote_plus, urlsplit

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.lab.origin import Origin, Response
from tests.lab.runner import Running
from tests.lab.server import Request
from tests.lab.waiting import TIMEOUT, wait_until

# For `sh -c` in a sandbox: for each line of input, a URL, it prints the status and the body.
FETCHER = (
    'while read -r url; do curl -sS -w "%{http_code}" -o /tmp/body.$$ "$url";'
    ' echo " $(head -n 1 /tmp/body.$$)"; rm -f /tmp/body.$$; done'
)


def fetch(running: Running, url: str = "https://api.test/") -> str:
    running.write(url + "\n")
    return running.read_line()


def lent(running: Running, origin: Origin, url: str = "https://api.test/") -> str:
    """The bearer token that a request brings the origin now, or else the refusal."""
    path = urlsplit(url).path
    before = len(origin.requests)
    reply = fetch(running, url)

    # The sandbox may be making other requests meanwhile, to other paths.
    arrived = [each for each in origin.requests[before:] if each.path == path]
    if not reply.startswith("200 "):
        assert not arrived, "a refused request reached the origin"
        return reply
    return str(arrived[-1].header("Authorization")).removeprefix("Bearer ")


def await_lent(running: Running, origin: Origin, expected: str) -> None:
    wait_until(lambda: expected in lent(running, origin), f"a request to give {expected}")


def as_json(body: Any, status: int = 200) -> Response:
    return Response(json.dumps(body).encode(), status, {"Content-Type": "application/json"})


class OAuthServer:
    """A token endpoint at /token. Each refresh token works once."""

    def __init__(self, origin: Origin, client_id: str, client_secret: str) -> None:
        self.client = (client_id, client_secret)
        self.lifetime: float = 3600
        self.refresh_token = "refresh-" + secrets.token_hex(8)
        self.forms: list[dict[str, str]] = []
        self.tokens: list[str] = []
        self.open = threading.Event()  # while it is clear, requests are held
        self.open.set()
        origin.routes["/token"] = self._token

    def _client_of(self, request: Request, form: dict[str, str]) -> tuple[str, ...]:
        header = request.header("Authorization")
        if not header:
            return form.get("client_id", ""), form.get("client_secret", "")
        assert "client_secret" not in form
        pair = base64.b64decode(header.removeprefix("Basic ")).decode()
        return tuple(map(unquote_plus, pair.split(":")))

    def _token(self, request: Request) -> Response:
        assert request.method == "POST"
        assert request.header("Content-Type") == "application/x-www-form-urlencoded"
        form = dict(parse_qsl(request.body.decode(), strict_parsing=True))
        self.forms.append(form)
        self.open.wait(TIMEOUT)

        client = self._client_of(request, form)
        if client != self.client:
            return as_json({"error": "invalid_client", "error_description": str(client)}, 401)

        reply: dict[str, Any] = {"token_type": "Bearer", "expires_in": self.lifetime}
        if form["grant_type"] == "refresh_token":
            if form["refresh_token"] != self.refresh_token:
                return as_json({"error": "invalid_grant"}, 400)
            reply["refresh_token"] = self.refresh_token = "refresh-" + secrets.token_hex(8)

        self.tokens.append("access-" + secrets.token_hex(8))
        return as_json({**reply, "access_token": self.tokens[-1]})


@dataclass
class InstallationToken:
    text: str
    narrowing: dict[str, Any]
    revoked: bool = False


def _decode(part: str) -> bytes:
    assert not set(part) & set("=+/")
    return base64.urlsafe_b64decode(part + "==")


class GitHubServer:
    """The API of the app 7, which is installed on `acme`, under /api/v3."""

    def __init__(self, origin: Origin) -> None:
        self._key = rsa.generate_private_key(65537, 2048)
        self.pem = self._key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        self.tokens: list[InstallationToken] = []
        origin.routes["/api/v3/"] = self._route

    def _is_the_app(self, jwt: str) -> bool:
        head, claims, signature = jwt.split(".")
        try:
            self._key.public_key().verify(
                _decode(signature), f"{head}.{claims}".encode(), padding.PKCS1v15(), hashes.SHA256()
            )
        except InvalidSignature:
            return False
        said = json.loads(_decode(claims))
        is_current = said["iat"] <= time.time() < said["exp"] <= time.time() + 600
        return json.loads(_decode(head))["alg"] == "RS256" and said["iss"] == "7" and is_current

    def _route(self, request: Request) -> Response:
        bearer = str(request.header("Authorization")).removeprefix("Bearer ")
        call = f"{request.method} {request.path.removeprefix('/api/v3')}"
        assert request.header("User-Agent")

        if call == "DELETE /installation/token":
            (token,) = (token for token in self.tokens if token.text == bearer)
            token.revoked = True
            return Response(status=204)
        if not self._is_the_app(bearer):
            return as_json({"message": "Bad credentials"}, 401)
        if call.startswith(("GET /repos/acme/", "GET /users/acme/")):
            assert call.endswith("/installation")
            return as_json({"id": 42})
        if call != "POST /app/installations/42/access_tokens":
            return as_json({"message": "Not Found"}, 404)

        self.tokens.append(
            InstallationToken("ghs_" + secrets.token_hex(18), json.loads(request.body))
        )
        end = datetime.now(timezone.utc) + timedelta(hours=1)
        return as_json({"token": self.tokens[-1].text, "expires_at": f"{end:%FT%TZ}"}, 201)


class Broker:
    """A callback at /lend, which gives each sandbox a value made from its name."""

    def __init__(self, origin: Origin) -> None:
        self.token = secrets.token_hex(16)
        self.questions: list[dict[str, Any]] = []
        self.refused: set[str] = set()
        self.open = threading.Event()
        self.open.set()
        origin.routes["/lend"] = self._lend

    def _lend(self, request: Request) -> Response:
        if request.header("Authorization") != f"Bearer {self.token}":
            return Response(status=401)

        question = json.loads(request.body)
        self.questions.append(question)
        self.open.wait(TIMEOUT)
        name = question["sandbox"]["name"]
        return Response(status=403) if name in self.refused else as_json({"value": f"for-{name}"})
