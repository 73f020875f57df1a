"""Prints the licence notices of the crates that are linked into Heddle's two programs."""

import json
import re
import subprocess
from pathlib import Path

NOTICE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)(?!.*\.(rs|c|h|py|sh|toml)$)", re.IGNORECASE)
RULE = "=" * 80


def cargo(arguments: str) -> str:
    return subprocess.check_output(["cargo", "--locked", *arguments.split()], text=True)


def linked_crates() -> set[tuple[str, str]]:
    tree = cargo("tree --package heddle --package heddle-exec --edges normal,no-proc-macro --prefix none")
    return set(re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE))


def notices(folder: Path) -> list[str]:
    """Looks at every depth, since a crate that bundles C code keeps that code's licence beside it."""
    paths = (path for path in sorted(folder.rglob("*")) if NOTICE.match(path.name) or path.parent.name == "LICENSES")
    return [path.read_text(encoding="utf-8", errors="replace").strip() for path in paths if path.is_file()]


def main() -> None:
    linked = linked_crates()
    packages = json.loads(cargo("metadata --format-version 1 --filter-platform host-tuple"))["packages"]
    holders: dict[str, list[str]] = {}
    print("Heddle's programs contain Rust's standard library (MIT OR Apache-2.0), and these crates.\n")
    for package in sorted(packages, key=lambda package: (package["name"], package["version"])):
        if package["source"] is None or (package["name"], package["version"]) not in linked:
            continue
        name = f"{package['name']} {package['version']}"
        texts = notices(Path(package["manifest_path"]).parent)
        print(f"{name}: {package['license']}")
        if not texts:
            print(f"  It has no licence file. See {package['repository'] or 'its source'}")
        for text in dict.fromkeys(texts):
            holders.setdefault(text, []).append(name)
    for text, names in holders.items():
        print("", RULE, *names, RULE, "", text, sep="\n")


if __name__ == "__main__":
    main()
