//! The agent's side of MQTT.
