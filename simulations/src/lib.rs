//! Internal to fogcep: replays a fleet in virtual time, on the nodes' own code.
//!
//! A [`Fleet`] puts a virtual clock, links, brokers and disks around the cores that ship. A script
//! can drive it step by step; a [`Scenario`] drives it from a file, and ends in a [`Report`].
//! Everything follows from the seed.
//!
//! ```
//! use fogcep_model::{Duration, Time};
//! use fogcep_simulations::{Change, Fleet, NodeSpec, Options};
//!
//! let gateway = NodeSpec::new("gateway", &["cloud"]).taking(&["air"]);
//! let mut fleet = Fleet::new(vec![gateway], Options::default(), Time::from_seconds(0));
//! fleet.apply("STREAM air (deg INT); RULE warm SELECT deg FROM air WHERE deg > 30;")?;
//!
//! fleet.change("gateway", Change::Cut);
//! fleet.emit("gateway", "air", &[35.into()]);
//! fleet.run_for(Duration::from_seconds(600))?;
//! assert_eq!(fleet.results().count(), 0);
//!
//! fleet.change("gateway", Change::Heal);
//! fleet.run_for(Duration::from_seconds(60))?;
//! assert_eq!(fleet.results().count(), 1);
//! # Ok::<(), fogcep_simulations::Failure>(())
//! ```

mod check;
mod event_log;
mod fleet;
mod report;
mod rules;
mod scenario;
mod spec;
mod timeline;
mod trace;

pub use check::{Comparison, Places};
pub use fleet::{Bytes, Failure, Fleet, Transit};
pub use report::{Delays, EventCounts, NodeReport, Quality, Report};
pub use rules::Rules;
pub use scenario::{Scenario, ScenarioError, Step, plan, statistics, typical_nodes};
pub use spec::{Change, NodeSpec, Options};
pub use timeline::{Counts, Timeline, Traffic};
pub use trace::{ChangeReport, Delivery, Trace};
