//! A running appliance.
