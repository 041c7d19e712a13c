SUMMARY = "The Linewatch appliance"
DESCRIPTION = "A read-only image with two slots, no password and no key of its own."
LICENSE = "Apache-2.0"

inherit linewatch_image
