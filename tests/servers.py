"""Servers on loopback: SeaweedFS's S3, a proxy that delays and breaks, and a plain web server."""

import contextlib
import http.server
import json
import os
import random
import re
import signal
import socket
import socketserver
import struct
import subprocess
import threading
import time
import urllib.request
from pathlib import Path

HOST = "127.0.0.1"
BUCKET = "atlases"
KEYS = {"access_key_id": "test-key-id-5e1f", "secret_access_key": "test-secret-93ac71"}


def free_ports(count):
    """From below the range that the system hands out, so that no connection takes one meanwhile."""
    with contextlib.ExitStack() as held:
        ports = []
        while len(ports) < count:
            port, probe = random.SystemRandom().randrange(12_000, 32_000), socket.socket()
            with contextlib.suppress(OSError):
                held.enter_context(probe).bind((HOST, port))
                ports.append(port)
        return ports


@contextlib.contextmanager
def seaweed(folder):
    """The port of an S3 server that has `BUCKET`. Anyone may read it, and `KEYS` may write."""
    keys = {"accessKey": KEYS["access_key_id"], "secretKey": KEYS["secret_access_key"]}
    identities = [
        {"name": "writer", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]},
        {"name": "anonymous", "actions": ["Read"]},
    ]
    Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = {"dir": folder, "ip": HOST, "ip.bind": HOST, "s3.config": f"{folder}/s3.json", **ports}
    flags |= {"master.telemetry": "false", "master.raftHashicorp": "true", "s3.port.iceberg": 0}
    flags |= {"volume.max": 100, "volume.minFreeSpace": 0}
    flags |= {f"{part}.localSocket": f"{part}.sock" for part in ("filer", "s3")}
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
    with open(Path(folder, "log"), "w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        filer, deadline = f"http://{HOST}:{ports['filer.port']}", time.monotonic() + 120
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while True:
            try:
                first = urllib.request.Request(
                    f"{filer}/buckets/{BUCKET}/first", b"1", method="PUT"
                )
                direct.open(first).close()
                direct.open(f"http://{HOST}:{ports['s3.port']}/{BUCKET}/first").close()
                break
            except OSError:
                assert server.poll() is None, Path(folder, "log").read_text()
                assert time.monotonic() < deadline, Path(folder, "log").read_text()
                time.sleep(0.2)
        yield ports["s3.port"]
    finally:
        server.send_signal(signal.SIGKILL)
        server.wait()


class Running(socketserver.ThreadingTCPServer):
    daemon_threads, block_on_close, request_queue_size = True, False, 1024

    def __init__(self, handler):
        super().__init__((HOST, 0), handler)
        self.url = f"http://{HOST}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up whenever they like."""


class Proxy(Running):
    """`fault` gets each request's first line, and may name what is to happen to it:

    "drop" and "503" keep it from the server. "lose" drops its reply, and "cut" half of the body.
    "accept" turns a refusal of its condition into success, as from a server that ignores those.
    """

    def __init__(self, port, delay=0.0):
        self.port, self.delay, self.fault = port, delay, lambda request: None
        self.requests, self.sizes = [], []
        super().__init__(Relay)

    def reset(self):
        self.requests, self.sizes = [], []


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.pipe = os.pipe()
        try:
            with socket.create_connection((HOST, self.server.port)) as upstream:
                for end in (self.request, upstream):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while self.relay(self.request, upstream):
                    pass
        finally:
            [os.close(end) for end in self.pipe]

    def relay(self, client, upstream):
        head, start = read_head(client)
        line = head.split(b"\r\n")[0].decode()
        self.server.requests.append(line)
        fault = self.server.fault(line)
        time.sleep(self.server.delay)
        if fault == "drop":
            return client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if fault == "503":
            for _ in range(len(start), length(head), 1 << 16):
                start += client.recv(min(1 << 16, length(head) - len(start)), socket.MSG_WAITALL)
            return not client.sendall(b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\n\r\n")
        upstream.sendall(head + start)
        self.pass_on(client, upstream, length(head) - len(start))

        head, start = read_head(upstream)
        size = 0 if line.startswith("HEAD") else length(head)
        self.server.sizes.append(size)
        if fault == "accept" and head.startswith(b"HTTP/1.1 412"):
            return client.sendall(b'HTTP/1.1 200 OK\r\nETag: "0"\r\nContent-Length: 0\r\n\r\n')
        if fault == "lose":
            return False
        if fault == "cut" and size > 1:
            client.sendall(head + start[: size // 2])
            return self.pass_on(upstream, client, size // 2 - len(start))
        while b"chunked" in head.lower() and not start.endswith(b"0\r\n\r\n"):
            start += receive(upstream)
        client.sendall(head + start)
        self.pass_on(upstream, client, size - len(start))
        return True

    def pass_on(self, source, sink, count):
        """Within the kernel, so that the proxy takes little from what it is measuring."""
        while count > 0:
            if not (held := os.splice(source.fileno(), self.pipe[1], count)):
                raise ConnectionError
            count -= held
            while held:
                held -= os.splice(self.pipe[0], sink.fileno(), held)


def receive(end):
    if not (more := end.recv(1 << 14)):
        raise ConnectionError
    return more


def read_head(end):
    """The head of a message, and as much of its body as came with it."""
    data = b""
    while b"\r\n\r\n" not in data:
        data += receive(end)
    head, gap, start = data.partition(b"\r\n\r\n")
    return head + gap, start


def length(head):
    found = re.search(rb"\r\ncontent-length: *(\d+)", head, re.I)
    return int(found[1]) if found else 0


class Files(Running):
    """Serves ranges of the files in a folder. It lists nothing, and refuses what it lacks."""

    def __init__(self, folder):
        self.folder = Path(folder).absolute()
        super().__init__(Ranges)


class Ranges(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        path = self.server.folder / urllib.request.url2pathname(self.path).lstrip("/")
        data = body = path.read_bytes() if path.is_file() else b""
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.send_response(403 if not path.is_file() else 206 if wanted else 200)
        if wanted:
            body = data[int(wanted[1]) : int(wanted[2]) + 1]
            self.send_header("Content-Range", f"bytes {wanted[1]}-{wanted[2]}/{len(data)}")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hash(data)}"')
        self.send_header("Last-Modified", self.date_time_string(0))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
