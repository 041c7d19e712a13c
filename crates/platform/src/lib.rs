//! Reads and sets the board.
