"""A camera for tests: GStreamer's RTSP server on loopback, with a login.

usage: rtsp_server.py PORT basic|digest PASSWORD DESCRIPTION

Serves DESCRIPTION at /stream to the user "admin", prints its port once it listens, and ends with its standard input.
"""

import importlib
import os
import sys
import threading
from typing import Any

USER = "admin"


def library(name: str, version: str) -> Any:
    importlib.import_module("gi").require_version(name, version)
    return importlib.import_module(f"gi.repository.{name}")


def require_login(server: Any, factory: Any, method: str, password: str) -> None:
    rtsp = library("GstRtspServer", "1.0")
    methods = library("GstRtsp", "1.0").RTSPAuthMethod
    token = rtsp.RTSPToken()
    permissions = rtsp.RTSPPermissions()
    auth = rtsp.RTSPAuth()
    token.set_string("media.factory.role", USER)
    for permission in ("media.factory.access", "media.factory.construct"):
        permissions.add_permission_for_role(USER, permission, True)
    factory.set_permissions(permissions)
    if method == "digest":
        auth.set_supported_methods(methods.DIGEST)
        auth.add_digest(USER, password, token)
    else:
        auth.add_basic(rtsp.RTSPAuth.make_basic(USER, password), token)
    server.set_auth(auth)


def main() -> None:
    port, method, password, description = sys.argv[1:]
    library("Gst", "1.0").init(None)
    rtsp = library("GstRtspServer", "1.0")
    server = rtsp.RTSPServer()
    factory = rtsp.RTSPMediaFactory()
    addresses = rtsp.RTSPAddressPool()
    server.set_address("127.0.0.1")
    server.set_service(port)
    addresses.add_range("127.0.0.1", "127.0.0.1", 20000, 29999, 0)
    factory.set_address_pool(addresses)
    factory.set_launch(f"( {description} )")
    factory.set_shared(True)
    require_login(server, factory, method, password)
    server.get_mount_points().add_factory("/stream", factory)
    if not server.attach(None):
        sys.exit(f"cannot listen on port {port}")
    threading.Thread(target=library("GLib", "2.0").MainLoop().run, daemon=True).start()
    print(server.get_bound_port(), flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
