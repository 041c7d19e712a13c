"""The layer's own logic, and the scripts beside it."""

import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from linewatch import keys, layout

HERE = Path(__file__).parent


def partition(attributes: str, allocation: str = "0x8", filename: str = "") -> str:
    file = f"\n<filename> {filename} </filename>" if filename else ""
    return (
        f"<partition {attributes}>\n<allocation_attribute> {allocation} </allocation_attribute>{file}\n</partition>\n"
    )


BACKUP_TABLE = partition('name="secondary_gpt" type="secondary_gpt"')
FIRMWARE = '<device type="spi">\n' + partition('name="BCT" id="40"') + BACKUP_TABLE + "</device>\n"
DISK = (
    '<device type="external">\n'
    + partition('name="primary_gpt" type="primary_gpt"')
    + partition('name="A_kernel" id="3"')
    + partition('name="UDA"', filename="DATAFILE")
    + partition('name="APP" id="1"')
    + partition('name="APP_b" id="2"', allocation="0x808")
    + BACKUP_TABLE
    + "</device>\n"
)


def test_the_data_partition_comes_last_with_a_free_number_and_alone_fills_the_disk() -> None:
    text = layout.with_data_partition(f"<partition_layout>\n{FIRMWARE}{DISK}</partition_layout>")
    assert FIRMWARE in text
    *_, data, backup_table = ElementTree.fromstring(text)[1]
    assert (data.get("name"), data.get("id"), backup_table.get("name")) == ("linewatch_data", "5", "secondary_gpt")
    for unique in ("0x808", "DATAFILE"):
        assert text.count(unique) == 1
        assert unique in ElementTree.tostring(data, encoding="unicode")


def test_a_layout_with_one_slot_is_refused() -> None:
    with pytest.raises(ValueError, match="APP_b"):
        layout.with_data_partition(FIRMWARE)


@pytest.mark.parametrize(("organisation", "is_production"), [("Müller A/S", True), ("Acme Development", False)])
def test_only_production_keys_build_a_production_image(tmp_path: Path, organisation: str, is_production: bool) -> None:
    folder = tmp_path / "keys"
    subprocess.run([HERE / "make-keys", folder, organisation], check=True)
    for name in ("bundle-ca", "capsule-ca"):
        certificate = str(folder / f"{name}.cert.pem")
        assert (keys.objection(certificate, production=True) is None) == is_production
        assert keys.objection(certificate, production=False) is None
    assert subprocess.run([HERE / "make-keys", folder, organisation], check=False).returncode == 2

    [der] = keys.certificates(certificate)
    trust = bytes.fromhex("".join(re.findall("0x(..)", keys.capsule_trust(certificate))))
    assert (int.from_bytes(trust[:4], "big"), trust[4 : 4 + len(der)], len(trust) % 4) == (len(der), der, 0)


def test_no_image_builds_without_keys(tmp_path: Path) -> None:
    assert "make-keys" in str(keys.objection(str(tmp_path / "absent.pem"), production=False))


def test_the_recipe_copies_every_folder_that_the_binaries_include() -> None:
    repository = HERE.resolve().parent
    copied = re.findall(
        r"file://([^;]+);", (HERE / "meta-linewatch/recipes-linewatch/linewatch/linewatch.bb").read_text()
    )
    for source in repository.glob("crates/*/src/**/*.rs"):
        built = source.read_text().split("#[cfg(test)]\n")[0]
        for included in re.findall(r'include_(?:str|bytes)!\(\s*(?:concat!\(\s*)?"(\.\./[^"]+)"', built):
            assert (source.parent / included).resolve().relative_to(repository).parts[0] in copied, source
