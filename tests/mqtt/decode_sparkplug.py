"""Decodes [topic, bytes] pairs from standard input with pysparkplug, as a host application would."""

import json
import sys
from typing import Any

import pysparkplug as psp

births: dict[str | None, psp.NBirth | psp.DBirth] = {}
decoded = []
for text, raw in json.load(sys.stdin):
    topic = psp.Topic.from_str(text)
    # pysparkplug types a payload's class as a bare `type`, which has no `decode`.
    kind: Any = topic.message_type
    payload = kind.payload.decode(bytes(raw), birth=births.get(topic.device_id))
    if isinstance(payload, psp.NBirth | psp.DBirth):
        births[topic.device_id] = payload
    metrics = [payload.bd_seq_metric] if isinstance(payload, psp.NDeath) else getattr(payload, "metrics", [])
    values = {metric.name: metric.value for metric in metrics}
    decoded.append({"kind": kind.value, "device": topic.device_id, "seq": getattr(payload, "seq", None), **values})
json.dump(decoded, sys.stdout)
