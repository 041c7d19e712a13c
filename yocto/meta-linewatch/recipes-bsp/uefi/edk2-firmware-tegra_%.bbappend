# The stock firmware takes any capsule signed with EDK II's published test key. Ours trusts LINEWATCH_KEYS alone.
FILESEXTRAPATHS:prepend := "${THISDIR}/files:"
SRC_URI += "file://capsule-trust.cfg"

python linewatch_write_capsule_trust() {
    from pathlib import Path

    trust = linewatch.keys.capsule_trust(d.getVar("UEFI_CAPSULE_TRUSTED_PUBLIC_CERT"))
    Path(d.expand("${S_EDK2_NVIDIA}/Platform/NVIDIA/LinewatchCapsuleTrust.inc")).write_text(trust)
}
do_configure[prefuncs] += "linewatch_write_capsule_trust"
do_configure[file-checksums] += "${UEFI_CAPSULE_TRUSTED_PUBLIC_CERT}:True"
