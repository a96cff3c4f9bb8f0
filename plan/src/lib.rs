//! Flows, stages and placements as versioned data.
