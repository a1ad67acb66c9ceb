"""A receiver of webhooks, which checks them as Standard Webhooks says."""

import base64
import hashlib
import hmac
import json
import os
import time
from typing import Any

from tests.lab.lab import Lab
from tests.lab.origin import Response
from tests.lab.server import Request
from tests.lab.waiting import wait_until

TOLERANCE_SECONDS = 300


class Receiver:
    """`/signed` takes only what is signed. `/slack/...` takes anything, as Slack does."""

    def __init__(self, lab: Lab, name: str = "hooks.test") -> None:
        self.key = os.urandom(32)
        self.secret = "whsec_" + base64.b64encode(self.key).decode()
        self.slack_url = f"https://{name}/slack/{os.urandom(12).hex()}"
        self.failure: Response | None = None  # given in place of taking a signed one
        self.signed: dict[str, dict[str, Any]] = {}  # by webhook-id
        self.slack: list[dict[str, Any]] = []

        self.origin = lab.origin(name)
        self.origin.routes["/signed"] = self._take_signed
        self.origin.routes["/slack"] = self._take_slack
        secret_file = lab.write(lab.folder / "webhook.secret", f"{self.secret}\n", 0o600)
        url_file = lab.write(lab.folder / "slack.url", f"{self.slack_url}\n", 0o600)
        self.signed_config = {
            "name": "bot",
            "url": f"https://{name}/signed",
            "secret": f"file:{secret_file}",
        }
        self.slack_config = {"name": "chat", "format": "slack", "url": f"file:{url_file}"}

    def _take_signed(self, request: Request) -> Response:
        uid, stamp = request.header("webhook-id"), request.header("webhook-timestamp")
        digest = hmac.digest(self.key, f"{uid}.{stamp}.".encode() + request.body, hashlib.sha256)
        signatures = (request.header("webhook-signature") or "").split()

        if not uid or "v1," + base64.b64encode(digest).decode() not in signatures:
            return Response(b"", 401)
        if abs(time.time() - int(stamp or 0)) > TOLERANCE_SECONDS:
            return Response(b"", 401)
        if self.failure:
            return self.failure

        self.signed[uid] = json.loads(request.body)
        return Response(b"{}")

    def _take_slack(self, request: Request) -> Response:
        self.slack.append(json.loads(request.body))
        return Response(b"ok")

    def wait(self, kind: str) -> dict[str, Any]:
        """The approval in the first signed webhook of this type."""

        def found() -> list[dict[str, Any]]:
            return [each["data"] for each in list(self.signed.values()) if each["type"] == kind]

        return wait_until(found, f"a webhook {kind}")[0]
