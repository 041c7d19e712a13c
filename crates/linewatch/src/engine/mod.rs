//! Chooses, checks and starts the inference engine for a model.
