//! Points, distances and polygons.

use super::Fault;
use super::cache::Cache;
use crate::rules::function::Geo;
use crate::{Point, Value};

/// The Earth's mean radius.
const RADIUS_METERS: f64 = 6_371_008.8;

thread_local! {
    static AREAS: Cache<Area> = Cache::new(Area::parse);
}

pub(super) fn apply(function: Geo, args: &[Value]) -> Result<Value, Fault> {
    Ok(match (function, args) {
        (Geo::Point, &[Value::Float(latitude), Value::Float(longitude)]) => {
            Point::new(latitude, longitude).ok_or(Fault::Invalid)?.into()
        }
        (Geo::Latitude, [Value::Point(point)]) => point.latitude.into(),
        (Geo::Longitude, [Value::Point(point)]) => point.longitude.into(),
        (Geo::Distance, [Value::Point(from), Value::Point(to)]) => from.distance(*to).into(),
        (Geo::Inside, [Value::Point(point), Value::Text(area)]) => {
            AREAS.with(|cache| cache.using(area, |area| area.contains(*point)))?.into()
        }
        _ => return Err(Fault::Invalid),
    })
}

impl Point {
    /// The length in metres of the great circle to `other`.
    pub fn distance(self, other: Self) -> f64 {
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let narrowing = self.latitude.to_radians().cos() * other.latitude.to_radians().cos();
        let angle = haversine(other.latitude - self.latitude)
            + narrowing * haversine(other.longitude - self.longitude);
        2.0 * RADIUS_METERS * angle.sqrt().min(1.0).asin()
    }
}

/// WKT's `POINT(longitude latitude)`, or `latitude, longitude` as maps print it.
pub(super) fn parse_point(text: &str) -> Option<Point> {
    if let Some(rest) = after_word(text, "POINT") {
        return wkt_position(bracketed(rest)?);
    }
    let (latitude, longitude) = text.split_once(',')?;
    Point::new(latitude.trim().parse().ok()?, longitude.trim().parse().ok()?)
}

/// Polygons whose edges are straight in degrees. Each is an outline and its holes.
pub(super) struct Area(Vec<Vec<Ring>>);

type Ring = Vec<Point>;

impl Area {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let ring = |text: &str| list(text, wkt_position).filter(|ring| ring.len() >= 3);
        let polygon = |text: &str| list(text, ring);
        let polygons = match after_word(text, "MULTIPOLYGON") {
            Some(rest) => list(rest, polygon),
            None => after_word(text, "POLYGON").and_then(polygon).map(|only| vec![only]),
        };
        polygons.map(Self).ok_or_else(|| {
            "this is not a WKT polygon; write three or more corners, longitude first: \
             'POLYGON((10.1 56.1, 10.3 56.1, 10.2 56.2, 10.1 56.1))'"
                .to_owned()
        })
    }

    /// A point on an edge is inside.
    fn contains(&self, point: Point) -> bool {
        self.0.iter().any(|rings| {
            let mut inside = false;
            for ring in rings {
                for (a, b) in ring.iter().zip(ring.iter().cycle().skip(1)) {
                    let (ax, ay) = (a.longitude - point.longitude, a.latitude - point.latitude);
                    let (bx, by) = (b.longitude - point.longitude, b.latitude - point.latitude);
                    let turn = ax * by - ay * bx;
                    if turn == 0.0 && ax * bx <= 0.0 && ay * by <= 0.0 {
                        return true;
                    }
                    // Count the edges that cross a ray from the point to the east.
                    inside ^= (ay > 0.0) != (by > 0.0) && (turn > 0.0) == (by > ay);
                }
            }
            inside
        })
    }
}

fn after_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (head, rest) = text.trim_start().split_at_checked(word.len())?;
    head.eq_ignore_ascii_case(word).then_some(rest)
}

fn bracketed(text: &str) -> Option<&str> {
    text.trim().strip_prefix('(')?.strip_suffix(')')
}

/// `(item, item, …)`, where an item may hold brackets and commas of its own.
fn list<T>(text: &str, item: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    let mut depth = 0;
    let between_items = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    };
    bracketed(text)?.split(between_items).map(item).collect()
}

fn wkt_position(text: &str) -> Option<Point> {
    let mut numbers = text.split_whitespace().map(|number| number.parse().ok());
    let (longitude, latitude) = (numbers.next()??, numbers.next()??);
    Point::new(latitude, longitude).filter(|_| numbers.next().is_none())
}
