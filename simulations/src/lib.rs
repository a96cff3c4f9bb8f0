//! Replays a fleet in virtual time on the nodes' own code.
