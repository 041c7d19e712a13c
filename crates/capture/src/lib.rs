//! Cameras and files to frames, through GStreamer.
