"""Usage: python3 -m tests.lab [COMMAND]

Runs a shell command, or a shell, as root on the node of a new lab, with build/keyweir on the path.
The world serves api.test and other.test over HTTPS and HTTP.
"""

import shlex
import signal
import subprocess
import sys

from tests.lab import Lab, missing_prerequisite


def main(words: list[str]) -> int:
    if words[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return 0
    if missing := missing_prerequisite():
        sys.exit(missing)

    script = words[0] if len(words) == 1 else shlex.join(words or ["bash", "--norc"])
    with Lab(release=True) as lab:
        origins = [
            lab.origin(name, tls=tls)
            for name in ("api.test", "other.test")
            for tls in (True, False)
        ]
        env = lab.environment()
        env["PATH"] = f"{lab.binary.parent}:{env['PATH']}"

        # Ctrl-C is for the command; the world has to outlast it.
        signal.signal(signal.SIGINT, lambda *_: None)
        status = subprocess.call(lab.node.command(["sh", "-c", script], lab.workspace), env=env)

        for query in lab.resolver.queries:
            print(f"lab: the resolver got {query.type} {query.name}", file=sys.stderr)
        for request in (request for origin in origins for request in origin.requests):
            print(f"lab: an origin got {request.head!r}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
