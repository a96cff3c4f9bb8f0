//! Runs rules inside a program: `cargo run --example embed`.

use fogcep_engine::{Duration, Runtime, Time};

const RULES: &str = "
    STREAM freezer (id TEXT, temp FLOAT);

    RULE too_warm ALARM ON freezer PARTITION BY id
    RAISE WHEN temp > -15 FOR 10 MINUTES
    CLEAR WHEN temp < -17;

    RULE half_hourly SELECT avg(temp) AS mean, max(temp) AS highest
    FROM freezer WINDOW TUMBLING 30 MINUTES GROUP BY id;
";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::compile(RULES)?;

    // A reading every five minutes, from a freezer whose door is left open for a while.
    let mut now = Time::from_seconds(1_767_225_600);
    for temp in [-19.0, -18.5, -14.0, -12.5, -11.0, -13.0, -16.0, -18.0, -19.0] {
        runtime.push("freezer", now, [("id", "aisle-3".into()), ("temp", temp.into())])?;
        runtime.advance_to(now)?;
        runtime.results().iter().for_each(|result| println!("{result}"));
        now = now + Duration::from_seconds(300);
    }

    runtime.finish()?;
    runtime.results().iter().for_each(|result| println!("{result}"));
    Ok(())
}
