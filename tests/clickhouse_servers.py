"""Starts ClickHouse servers on loopback: Debian's, and a current one in chDB."""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

TESTS = Path(__file__).resolve().parent
UNPACKED = TESTS.parent / "build/clickhouse"
CHDB = TESTS.parent / "build/chdb"
PASSWORD = "s3cret-of-the-fleet"
PATIENCE_S = 300
DIES_WITH_US = ["setpriv", "--pdeathsig=KILL"]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

CONFIG = """<yandex>
<logger><level>warning</level><console>1</console></logger>
<listen_host>127.0.0.1</listen_host><http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
<path>{folder}/data/</path><users_config>users.xml</users_config><timezone>UTC</timezone>
<mark_cache_size>100000000</mark_cache_size>
<remote_servers><fleet>{shards}</fleet></remote_servers>
</yandex>"""
SHARD = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"
USER = """<{0}><password>{1}</password><profile>{2}</profile><quota>default</quota>
<networks><ip>127.0.0.1</ip></networks></{0}>"""
USERS = f"""<yandex>
<profiles><default/><reading><readonly>1</readonly></reading></profiles><quotas><default/></quotas>
<users>{USER.format("default", "", "default")}{USER.format("shipper", PASSWORD, "default")}
{USER.format("reader", "", "reading")}</users>
</yandex>"""


class Server:
    def __init__(self, folder, http, tcp, cluster):
        self.folder, self.url = folder, f"http://127.0.0.1:{http}"
        shards = "".join(map(SHARD.format, cluster))
        folder.mkdir(parents=True)
        (folder / "users.xml").write_text(USERS)
        self.config = folder / "config.xml"
        self.config.write_text(CONFIG.format(folder=folder, http=http, tcp=tcp, shards=shards))

    def command(self):
        libraries = ":".join(map(str, UNPACKED.glob("usr/lib/*-linux-gnu")))
        program = UNPACKED / "usr/sbin/clickhouse-server"
        return [program, f"--config-file={self.config}"], {"LD_LIBRARY_PATH": libraries}

    def start(self):
        words, more = self.command()
        log = self.folder / "log"
        with log.open("w") as file:
            environment = {"PATH": os.environ["PATH"], **more}
            self.process = subprocess.Popen(
                [*DIES_WITH_US, *words], env=environment, cwd=self.folder, stdout=file, stderr=file
            )
        deadline = time.monotonic() + PATIENCE_S
        while True:
            assert self.process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            with contextlib.suppress(OSError):
                return self.run("SELECT 1")
            time.sleep(0.05)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def run(self, statement):
        try:
            with DIRECT.open(self.url, statement.encode(), PATIENCE_S) as response:
                return response.read().decode()
        except urllib.error.HTTPError as refusal:
            raise AssertionError(refusal.read().decode()) from None

    def run_script(self, script):
        for statement in script.split(";\n")[:-1]:
            self.run(statement)

    def rows(self, query):
        answer = json.loads(self.run(f"{query} FORMAT JSONCompact"))
        wide = ["Int64" in column["type"] for column in answer["meta"]]
        return [
            tuple(int(v) if w and v is not None else v for w, v in zip(wide, row, strict=True))
            for row in answer["data"]
        ]

    def value(self, query):
        ((found,),) = self.rows(query)
        return found


class CurrentServer(Server):
    def command(self):
        port = self.url.rpartition(":")[2]
        words = [sys.executable, TESTS / "clickhouse_front.py", port, self.config]
        return words, {"PYTHONPATH": str(CHDB)}


def free_ports(count):
    """Below those of outgoing connections, which could take one while its server is down."""
    ports = set()
    while len(ports) < count:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.add(port)
    return list(ports)


@contextlib.contextmanager
def running(folder, count=1, kind=Server):
    """Yields the shards of the cluster `fleet`."""
    ports = free_ports(2 * count)
    cluster = ports[count:]
    servers = [kind(folder / f"shard{i}", ports[i], cluster[i], cluster) for i in range(count)]
    with contextlib.ExitStack() as stack:
        for server in servers:
            stack.callback(server.kill)
            server.start()
        yield servers
