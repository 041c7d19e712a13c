//! What `linewatch demo` puts around the real agent: a broker, a configuration and a running commentary.

pub mod broker;
pub mod commentary;
pub mod setting;
