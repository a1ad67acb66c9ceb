"""Apache Kafka from Maven: one KRaft node at kafka.test, in the lab's world."""

import hashlib
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from confluent_kafka.admin import AdminClient, NewTopic

from tests.interop.apt import UNPACKED
from tests.lab import Lab, Running
from tests.lab.fixtures import require
from tests.lab.namespace import SYSTEM_PATH
from tests.lab.waiting import TIMEOUT, wait_until

POM = Path(__file__).with_name("kafka_pom.xml")
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

SASL_SERVERS = "kafka.test:9093"
CERTIFICATE_SERVERS = "kafka.test:9094"
ADMIN_PORT = 9092  # on the world's loopback, with no login
USERS = ("keyweir", "guest")  # only the first may do anything at first

SETTINGS = """
    node.id=1
    process.roles=broker,controller
    controller.quorum.voters=1@127.0.0.1:9091
    controller.listener.names=CONTROLLER
    inter.broker.listener.name=PLAINTEXT
    listeners=CONTROLLER://127.0.0.1:9091,PLAINTEXT://127.0.0.1:9092,SASL_SSL://:9093,SSL://:9094
    advertised.listeners=PLAINTEXT://127.0.0.1:9092,SASL_SSL://kafka.test:9093,SSL://kafka.test:9094
    listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
    log.dirs={folder}/data
    auto.create.topics.enable=false
    offsets.topic.replication.factor=1
    log.cleaner.enable=false
    ssl.keystore.type=PEM
    ssl.keystore.location={folder}/broker.pem
    ssl.truststore.type=PEM
    ssl.truststore.location={ca}
    listener.name.ssl.ssl.client.auth=required
    sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
    listener.name.sasl_ssl.plain.sasl.jaas.config=\\
        org.apache.kafka.common.security.plain.PlainLoginModule required \\
        user_keyweir="{password}" user_guest="{password}";
    listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\\
        org.apache.kafka.common.security.scram.ScramLoginModule required;
    authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
    super.users=User:ANONYMOUS;User:keyweir;User:CN=keyweir lab origin
"""


def libraries() -> Path:
    """A folder of jars, which are downloaded the first time."""
    folder = UNPACKED / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    if folder.exists():
        return folder

    require(shutil.which("mvn"), "Apache Kafka comes from Maven, which needs mvn on the PATH")
    UNPACKED.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=UNPACKED) as downloads:
        shutil.copy(POM, Path(downloads, "pom.xml"))
        command = ["mvn", "--batch-mode", "--quiet", COPY_DEPENDENCIES, "-DoutputDirectory=jars"]
        done = subprocess.run(command, cwd=downloads, capture_output=True, text=True)
        assert done.returncode == 0, f"cannot fetch Apache Kafka: {done.stdout}{done.stderr}"
        Path(downloads, "jars").rename(folder)
    return folder


class Broker:
    def __init__(self, lab: Lab, password: str) -> None:
        self._lab = lab
        self._folder = lab.folder / "kafka"
        self._running: Running | None = None
        self.password_file = lab.write(self._folder / "password", f"{password}\n", 0o600)

        lab.host("kafka.test")
        lab.write(self._folder / "broker.pem", lab.authority.issue(["kafka.test"]))
        self._settings = lab.write(
            self._folder / "server.properties",
            SETTINGS.format(folder=self._folder, ca=lab.ca_file, password=password),
        )
        logins = [f"--add-scram=SCRAM-SHA-512=[name={user},password={password}]" for user in USERS]
        self.java(
            "kafka.tools.StorageTool",
            "format",
            "--cluster-id=a2V5d2Vpci1sYWIta2Fma2E",
            "--config",
            self._settings,
            *logins,
        )
        lab.callback(self.stop, signal.SIGKILL)
        self.start()

    def _spawn(self, *arguments: str | Path) -> Running:
        tuning = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
        if arguments[0] == "kafka.Kafka":
            tuning.remove("-XX:TieredStopAtLevel=1")
        command = ["java", *tuning, "-cp", f"{libraries()}/*", *map(str, arguments)]
        return Running(self._lab.world.command(command, self._folder), {"PATH": SYSTEM_PATH}, None)

    def java(self, *arguments: str | Path) -> str:
        """Runs a class or a source file with Kafka's libraries, and gives its output."""
        return self._spawn(*arguments).wait(timeout=2 * TIMEOUT).ok().stdout

    def _listens(self) -> bool:
        assert self._running
        assert self._running.process.poll() is None, self._running.wait()
        with self._lab.world.socket(socket.AF_INET, socket.SOCK_STREAM) as probe:
            return probe.connect_ex(("127.0.0.1", ADMIN_PORT)) == 0

    def start(self) -> None:
        self._running = self._spawn("kafka.Kafka", self._settings)
        wait_until(self._listens, "the broker", 3 * TIMEOUT)

    def stop(self, number: int = signal.SIGTERM) -> None:
        if self._running:
            self._running.signal(number)
            self._running.wait()
        self._running = None

    def create_topic(
        self, name: str, partitions: int, config: dict[str, str] | None = None
    ) -> None:
        settings = {"bootstrap.servers": f"127.0.0.1:{ADMIN_PORT}"}
        admin = self._lab.world.call(lambda: AdminClient(settings))
        topic = NewTopic(name, partitions, 1, config=config or {})
        admin.create_topics([topic], operation_timeout=TIMEOUT)[name].result(TIMEOUT)

    def allow(self, user: str, operation: str, prefix: str) -> None:
        self.java(
            "org.apache.kafka.tools.AclCommand",
            f"--bootstrap-server=127.0.0.1:{ADMIN_PORT}",
            "--add",
            f"--allow-principal=User:{user}",
            f"--operation={operation}",
            f"--topic={prefix}",
            "--resource-pattern-type=prefixed",
        )

    def login(self, user: str = USERS[0]) -> dict[str, Any]:
        """Properties for keyweir, which trusts the lab's CA as one of the system's roots."""
        return {
            "bootstrap.servers": SASL_SERVERS,
            "security.protocol": "sasl_ssl",
            "sasl.mechanism": "PLAIN",
            "sasl.username": user,
            "sasl.password": f"file:{self.password_file}",
        }

    def kcat(self) -> str:
        """The start of a command for the node that reads a topic to its end."""
        own = {
            "sasl.password": self.password_file.read_text().strip(),
            "ssl.ca.location": self._lab.ca_file,
        }
        lines = "".join(f"{name}={value}\n" for name, value in (self.login() | own).items())
        return f"kcat -F {self._lab.write(self._folder / 'kcat.conf', lines, 0o600)} -C -e -q"
