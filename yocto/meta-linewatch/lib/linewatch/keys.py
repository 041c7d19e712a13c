"""Signing certificates."""

import base64
import re
from pathlib import Path

# In the subjects of a development organisation's keys, meta-rauc's example script and EDK II's published test keys.
DEVELOPMENT_MARKS = (b"development", b"test org", b"tianocore")


def certificates(path: str) -> list[bytes]:
    """Each certificate of a PEM file, as DER."""
    blocks = re.findall(r"-----BEGIN CERTIFICATE-----(.*?)-----END", Path(path).read_text(errors="replace"), re.DOTALL)
    return [base64.b64decode(block) for block in blocks]


def objection(path: str, production: bool) -> str | None:
    """Why an image may not be built with this certificate file."""
    if not Path(path).is_file() or not (found := certificates(path)):
        return f"{path} holds no certificate: set LINEWATCH_KEYS to a folder made by yocto/make-keys"
    if production and any(mark in der.lower() for der in found for mark in DEVELOPMENT_MARKS):
        return f"{path} is a development certificate, and this is a production image"
    return None


def capsule_trust(path: str) -> str:
    """The line of an EDK II platform file that makes the firmware trust these roots: a list of XDR byte strings."""
    encoded = b"".join(len(der).to_bytes(4, "big") + der + bytes(-len(der) % 4) for der in certificates(path))
    listed = ", ".join(f"0x{byte:02X}" for byte in encoded)
    return f"  gFmpDevicePkgTokenSpaceGuid.PcdFmpDevicePkcs7CertBufferXdr|{{{listed}}}\n"
