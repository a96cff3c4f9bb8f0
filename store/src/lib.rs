//! The journal, and indexes that can be rebuilt from it.
