FILESEXTRAPATHS:prepend := "${THISDIR}/files:"
SRC_URI += "file://linewatch.cfg"
