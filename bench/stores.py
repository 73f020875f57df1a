"""A load's configuration folder, with the store that a trial asks for."""

from __future__ import annotations

import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from conf import RM, set_keys
from programs import Hadoop, Heddle, output_of
from trial import await_port, running

STORES = {"none": "no store", "local": "the local store", "zookeeper": "ZooKeeper"}
# At Hadoop's 256, most nodes that come back would wait for TCP to try again.
LONG_ACCEPT_QUEUE = {"ipc.server.listen.queue.size": "65535"}


@contextmanager
def configured(generator: Heddle, hadoop: Hadoop, load: str, store: str) -> Iterator[Path]:
    """The store is new and empty, and lasts as long as the folder."""
    with ExitStack() as stack:
        conf = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="heddle-bench-")))
        output_of(str(generator.binary), "bench", load, "--write-conf", str(conf))
        set_keys(conf, LONG_ACCEPT_QUEUE)
        if store == "none":
            set_keys(conf, {f"{RM}recovery.enabled": "false"})
        elif store == "zookeeper":
            address = stack.enter_context(zookeeper(hadoop, conf / "zookeeper"))
            store_class = "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore"
            set_keys(conf, {f"{RM}store.class": store_class, f"{RM}zk-address": address})
        yield conf


@contextmanager
def zookeeper(hadoop: Hadoop, folder: Path) -> Iterator[str]:
    """One server, which syncs each write as usual. Gives its address."""
    # Connections leave from 127.0.0.1, so none of them can take this port first.
    with socket.create_server(("127.0.0.2", 0)) as probe:
        host, port = probe.getsockname()
    folder.mkdir()
    settings = {"dataDir": folder, "clientPortAddress": host, "clientPort": port, "admin.enableServer": "false"}
    (folder / "zoo.cfg").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    with running(hadoop.zookeeper_command(folder / "zoo.cfg"), folder / "log") as server:
        await_port(server, "ZooKeeper", f"{host}:{port}")
        yield f"{host}:{port}"
