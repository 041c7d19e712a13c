groups:
  - name: linewatch
    rules:
      - alert: LinewatchNodeDown
        expr: up{job="linewatch"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      - alert: LinewatchModelDown
        expr: linewatch_model_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.node }} is not detecting"}
      - alert: LinewatchCameraDown
        expr: linewatch_camera_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Camera {{ $labels.camera }} of {{ $labels.node }} is down"}
      - alert: LinewatchCameraCannotSee
        expr: linewatch_camera_picture_fault == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Camera {{ $labels.camera }} of {{ $labels.node }} has a picture fault"}
      - alert: LinewatchCameraTooSlow
        expr: linewatch_camera_below_floor == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Camera {{ $labels.camera }} of {{ $labels.node }} is under its lowest rate"}
      - alert: LinewatchThrottled
        expr: linewatch_throttled == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "The firmware is throttling {{ $labels.node }}"}
      - alert: LinewatchSheddingLoad
        expr: linewatch_shedding == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.node }} is holding back frames for heat or power"}
      - alert: LinewatchBrokerAway
        expr: linewatch_mqtt_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.node }} cannot reach its broker"}
      - alert: LinewatchBacklogOld
        expr: linewatch_outbox_oldest_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.node }} has events that have waited for 15 minutes"}
      - alert: LinewatchEventsLost
        expr: increase(linewatch_outbox_dropped_events_total[1h]) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.node }} has dropped events"}
      - alert: LinewatchCertificateExpiring
        expr: linewatch_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations: {summary: "A certificate that {{ $labels.node }} depends on expires within 14 days"}
      - alert: LinewatchDiskFilling
        expr: linewatch_disk_used_ratio > 0.9
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The disk of {{ $labels.node }} is over 90% full"}
      - alert: LinewatchAlarm
        expr: linewatch_alarm == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.node }} has the alarm {{ $labels.alarm }}"}
