//! What the board reports about itself.
