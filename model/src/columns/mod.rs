//! Events in typed columns: the form in which they are decoded, stored, sent and matched.

mod batch;
mod column;
mod cursor;
mod events;
mod origin;
mod pack;
mod results;

pub use batch::Batch;
pub use column::{Column, Data, Nulls, Texts};
pub use column::{as_range, value_bytes};
pub use cursor::Cursor;
pub use events::{EventId, Events};
pub use origin::Origin;
pub use results::{ResultId, Results};
