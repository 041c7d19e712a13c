"""Checks that the Debian package and the Yocto recipe follow dependencies.toml. With --write it makes them do so."""

import re
import sys
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

REPOSITORY = Path(__file__).resolve().parent.parent
LIST = REPOSITORY / "packaging/dependencies.toml"
CONTROL = REPOSITORY / "packaging/deb/control"
RECIPE = REPOSITORY / "yocto/meta-linewatch/recipes-linewatch/linewatch/linewatch-dependencies.inc"
REGENERATE = "python3 packaging/check_dependencies.py --write"

Dependency = dict[str, Any]

# Each field of the control file, from the strongest: its levels, and what it names besides.
RELATIONS = {
    "Depends": (
        ["required"],
        [
            "@LIBRARIES@",
            "ca-certificates",
            "systemd | systemd-standalone-sysusers",
            "systemd | systemd-standalone-tmpfiles",
        ],
    ),
    "Recommends": (["recommended"], []),
    "Suggests": (["jetson", "optional"], ["mosquitto", "mosquitto-clients"]),
}


def control(dependencies: list[Dependency], text: str) -> str:
    # It is linked, so tools/make-deb names it, with a version.
    named = {"libgstreamer1.0-0"}
    for field, (levels, others) in RELATIONS.items():
        packages = {entry["debian"] for entry in dependencies if "debian" in entry and entry["level"] in levels}
        line = f"{field}: {', '.join(others + sorted(packages - named))}"
        text = re.sub(rf"^{field}:.*$", line, text, flags=re.MULTILINE)
        named |= packages
    return text


def recipe(dependencies: list[Dependency]) -> str:
    packages: set[str] = set()
    optional = []
    modules: set[str] = set()
    for entry in dependencies:
        if "image_option" in entry:
            names = " ".join(entry["yocto"])
            chosen = f"${{@bb.utils.contains('LINEWATCH_OPTIONS', '{entry['image_option']}', '{names}', '', d)}}"
            optional.append(f'# nooelint: oelint.vars.dependsordered\nRDEPENDS:${{PN}} += "{chosen}"\n')
        else:
            packages.update(entry.get("yocto", []))
        modules.update("kernel-module-" + module.replace("_", "-") for module in entry.get("modules", []))

    def assignment(variable: str, values: set[str]) -> str:
        return f'{variable}:${{PN}} += "\\\n' + "".join(f"    {value} \\\n" for value in sorted(values)) + '"\n'

    return "\n".join(
        [
            f"# Made from packaging/dependencies.toml by: {REGENERATE}\n",
            assignment("RDEPENDS", packages),
            "".join(optional),
            "# Only recommended, since a driver that is built into the kernel has no package.",
            assignment("RRECOMMENDS", modules),
        ]
    )


def unlisted_libraries(dependencies: list[Dependency]) -> list[str]:
    """The libraries that the code opens by name. The capture crate's tests do the same for GStreamer's elements."""
    listed = {name.split(".so")[0] for entry in dependencies for name in entry.get("libraries", [])}
    faults = []
    for source in sorted(REPOSITORY.glob("crates/*/src/**/*.rs")):
        built = source.read_text().split("#[cfg(test)]\n")[0]
        for name in sorted(set(re.findall(r'"(lib[\w.-]+?)\.so\b', built)) - listed):
            faults.append(f"{source.relative_to(REPOSITORY)} opens {name}, which {LIST.name} lacks")
    return faults


def main(arguments: list[str]) -> None:
    dependencies = tomllib.loads(LIST.read_text())["dependency"]
    wanted = {CONTROL: control(dependencies, CONTROL.read_text()), RECIPE: recipe(dependencies)}
    if arguments == ["--write"]:
        for path, text in wanted.items():
            path.write_text(text)
    elif arguments:
        raise SystemExit(__doc__)
    stale = [path.name for path, text in wanted.items() if path.read_text() != text]
    faults = [f"{name} differs from {LIST.name}; run: {REGENERATE}" for name in stale]
    faults += unlisted_libraries(dependencies)
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main(sys.argv[1:])
