//! MQTT, Sparkplug B and commands.
