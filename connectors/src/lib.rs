//! Inlets and sinks.
