"""Socket calls and name lookups, as `dump --json` shows them."""

import errno
import socket
import sys

PROGRAM = """
import select, socket
server = socket.create_server(("127.0.0.1", 4001))
client = socket.create_connection(("localhost", 4001))
client.sendall(b"payload-that-must-stay-private")
server.accept()[0].recv(100)
try:
    socket.socket().bind(("127.0.0.1", 4001))
except OSError:
    pass
for port in (4001, 4002):
    late = socket.socket()
    late.setblocking(False)
    late.connect_ex(("127.0.0.1", port))
    select.select([], [late], [], 60)
    print(late.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
try:
    socket.getaddrinfo("some-host", "no-such-service")  # fails before any server is asked
except OSError as error:
    print(error.errno)
"""


def test_socket_calls_are_recorded_with_their_results(new_job):
    job = new_job(nccl=None, private=True)
    assert job.start(sys.executable, "-c", PROGRAM, tracer="preload").wait() == 0
    assert job.output.split() == ["0", str(errno.ECONNREFUSED), str(socket.EAI_SERVICE)]
    records = job.dump()

    def seen(kind, *names):
        return {
            tuple(record["fields"][name] for name in names) for record in records if record["kind"] == kind
        }

    listener = ("127.0.0.1", 4001, 0)
    assert seen("bind", "address", "port", "error") == {listener, ("127.0.0.1", 4001, errno.EADDRINUSE)}
    assert (
        seen("listen", "address", "port", "error") == seen("accept", "address", "port", "error") == {listener}
    )
    assert seen("connect", "port") == {(4001,), (4002,)}
    results = {(4001, 0), (4001, errno.EINPROGRESS), (4002, errno.EINPROGRESS), (4002, errno.ECONNREFUSED)}
    assert seen("connect-result", "port", "error") == results
    assert seen("lookup-result", "name", "error") >= {("localhost", 0), ("some-host", socket.EAI_SERVICE)}
    assert "payload" not in str(records)
