//! A generated conveyor scene that knows its own truth, and the detector trained on it.
