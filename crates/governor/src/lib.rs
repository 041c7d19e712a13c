//! Power, heat and recovery decisions.
