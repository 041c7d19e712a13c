"""Checks meta-linewatch without the upstream layers: BitBake's grammar, and the crate list against Cargo.lock.

With --write it makes the crate list afresh, which needs nothing but Python.
"""

import importlib
import re
import sys
import types
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
LAYER = REPOSITORY / "yocto/meta-linewatch"
CRATE_LIST = LAYER / "recipes-linewatch/linewatch/linewatch-crates.inc"
REGENERATE = "python3 yocto/check_layer.py --write"


def crate_list(lock: str) -> str:
    packages = [dict(re.findall(r'^(\w+) = "(.*)"$', text, re.MULTILINE)) for text in lock.split("[[package]]")]
    crates = [package for package in packages if "source" in package]
    if others := [crate["name"] for crate in crates if not crate["source"].endswith("/crates.io-index")]:
        raise SystemExit(f"the recipe can fetch only from crates.io, and these are not there: {', '.join(others)}")
    lines = [f"# Made from Cargo.lock by: {REGENERATE}", "", 'SRC_URI += "\\']
    lines += [f"    crate://crates.io/{crate['name']}/{crate['version']} \\" for crate in crates]
    lines += ['"', ""]
    lines += [f'SRC_URI[{crate["name"]}-{crate["version"]}.sha256sum] = "{crate["checksum"]}"' for crate in crates]
    return "\n".join(lines) + "\n"


def grammar_faults() -> list[str]:
    # The PyPI package has BitBake's parser, but not the hash server that it imports and never uses here.
    for absent in ("hashserv", "hashserv.client"):
        sys.modules[absent] = types.ModuleType(absent)
    parse = importlib.import_module("bb.parse")
    handler = importlib.import_module("bb.parse.parse_py.BBHandler")
    recipes = [path for suffix in ("bb", "bbappend", "bbclass", "inc") for path in LAYER.rglob(f"*.{suffix}")]
    faults = []
    for path in [*recipes, *LAYER.glob("conf/distro/*.conf"), *LAYER.glob("conf/templates/*/*.sample")]:
        try:
            handler.get_statements(str(path), str(path), path.name)
        except parse.ParseError as error:
            faults.append(str(error))
    return faults


def main(arguments: list[str]) -> None:
    wanted = crate_list((REPOSITORY / "Cargo.lock").read_text())
    if arguments == ["--write"]:
        CRATE_LIST.write_text(wanted)
        return
    if arguments:
        raise SystemExit(__doc__)
    faults = grammar_faults()
    if CRATE_LIST.read_text() != wanted:
        faults.append(f"the crate list differs from Cargo.lock; run: {REGENERATE}")
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main(sys.argv[1:])
