//! A/B updates under real RAUC, with the Jetson backend against stand-ins for `nvbootctrl` and UEFI.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod bundle;
mod device;
mod firmware;
mod install;
mod trial;
