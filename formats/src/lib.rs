//! Bytes to events, and results to bytes.
