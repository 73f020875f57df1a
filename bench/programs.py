"""The two programs: how to get each, and the command that starts its RM."""

from __future__ import annotations

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

FASTEST_JVM = ["-Xmx12g", "-Xmn2g", "-XX:+UseParallelGC"]
# A young JVM would stop for a full collection each time that it outgrew these.
ROOM_FROM_THE_START = [*FASTEST_JVM, "-Xms12g", "-XX:MetaspaceSize=256m"]
# A JVM grows into whatever heap it has, so the load that is about memory gives it little more than it needs.
JVM_BY_LOAD = {"steady": ["-Xmx768m"], "restart": ROOM_FROM_THE_START, "submit": ROOM_FROM_THE_START}


class Failure(Exception):
    """Its text is for the user."""


@dataclass(frozen=True)
class Heddle:
    binary: Path
    name: str = "Heddle"

    @staticmethod
    def find(binary: Path | None) -> Heddle:
        """With none named, it makes a release build."""
        if binary is None:
            output_of("cargo", "build", "--release", "--locked", "--package", "heddle")
            workspace = json.loads(output_of("cargo", "metadata", "--no-deps", "--format-version", "1"))
            binary = Path(workspace["target_directory"]) / "release/heddle"
        if not (binary.is_file() and os.access(binary, os.X_OK)):
            raise Failure(f"{binary} is not a program")
        return Heddle(binary.resolve())

    def rm_command(self, load: str, conf: Path) -> list[str]:
        return [str(self.binary), "rm", "--conf", str(conf)]


@dataclass(frozen=True)
class Hadoop:
    jars: Path
    name: str

    @staticmethod
    def install() -> Hadoop:
        jars = Path(output_of("bash", "peers/install", "hadoop").strip())
        for jar in jars.glob("hadoop-common-*.jar"):
            return Hadoop(jars, "Hadoop " + jar.stem.removeprefix("hadoop-common-"))
        raise Failure(f"{jars} lacks Hadoop's jars: remove it, and run this again")

    def rm_command(self, load: str, conf: Path) -> list[str]:
        return self.command("resourcemanager.ResourceManager", JVM_BY_LOAD.get(load, FASTEST_JVM), conf)

    def zookeeper_command(self, settings: Path) -> list[str]:
        java = self.java(["-Xms2g", "-Xmx2g", "-XX:+UseParallelGC"], settings.parent)
        return [*java, "org.apache.zookeeper.server.ZooKeeperServerMain", str(settings)]

    def command(self, daemon: str, options: list[str], conf: Path) -> list[str]:
        return [*self.java(options, conf), f"org.apache.hadoop.yarn.server.{daemon}"]

    def java(self, options: list[str], conf: Path) -> list[str]:
        return [
            "java",
            *options,
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
            "-Djava.net.preferIPv4Stack=true",
            f"-Djava.io.tmpdir={conf}",
            f"-Dlog4j.configuration={(ROOT / 'bench/log4j.properties').as_uri()}",
            "-cp",
            f"{conf}:{self.jars}/*",
        ]


def output_of(*command: str) -> str:
    """Its standard error goes to the user, and says why if it fails."""
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise Failure(f"`{' '.join(command)}` failed")
    return done.stdout
