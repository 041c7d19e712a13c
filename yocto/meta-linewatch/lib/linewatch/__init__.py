"""What the recipes of meta-linewatch compute. Nothing here needs BitBake, so it is tested without."""

BBIMPORTS = ["keys", "layout"]
