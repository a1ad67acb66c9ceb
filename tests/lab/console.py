"""The web console, used as a person uses it."""

from tests.lab.browser import Browser
from tests.lab.lab import Lab


class Console(Browser):
    """`base` is where the agent listens, such as http://127.0.0.1:7171."""

    def __init__(self, lab: Lab, base: str, *flags: str) -> None:
        super().__init__(lab, *flags)
        self.base = base
        self.open(f"{base}/")

    def offer(self, token: str) -> None:
        self.wait_for("input[type=password]:focus")
        self.type(token)
        self.press("Enter")

    def sign_in(self, token: str) -> "Console":
        self.offer(token)
        self.wait_for("button", "Sign out")
        return self

    def show(self, approval: str) -> str:
        """Follows the link that events and webhooks have, and gives what the approver reads."""
        self.open(f"{self.base}/console/#/approvals/{approval}")
        return self.wait_for(f".approval[data-id='{approval}']")

    def approve(self, approval: str, reason: str = "") -> None:
        self._decide(approval, "approve", reason)

    def deny(self, approval: str, reason: str = "") -> None:
        self._decide(approval, "deny", reason)

    def _decide(self, approval: str, decision: str, reason: str) -> None:
        self.show(approval)
        self.click(f".approval button.{decision}")
        self.wait_for("dialog input:focus")
        self.type(reason)
        self.click("dialog button.solid")
        self.wait_for("body:not(:has(dialog)) .approval .status b")
