//! Points, distances and polygons.

use geo::{Coord, Intersects, LineString, Polygon};
use wkt::Wkt;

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

/// Reads `latitude, longitude` as maps print it, or WKT's `POINT(longitude latitude)`.
pub(super) fn parse_point(text: &str) -> Option<Point> {
    if let Some((latitude, longitude)) = text.split_once(',') {
        return Point::new(latitude.trim().parse().ok()?, longitude.trim().parse().ok()?);
    }
    let Wkt::Point(point) = parse_wkt(text)? else { return None };
    on_earth(point.coord()?)
}

/// Polygons whose edges are straight in degrees.
pub(super) struct Area(Vec<Polygon>);

impl Area {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let polygons = match parse_wkt(text) {
            Some(Wkt::Polygon(only)) => polygon(&only).map(|only| vec![only]),
            Some(Wkt::MultiPolygon(all)) => all.polygons().iter().map(polygon).collect(),
            _ => None,
        };
        polygons.map(Self).ok_or_else(|| {
            "this is not a WKT polygon; write three or more corners, longitude first: \
             'POLYGON((10.1 56.1, 10.3 56.1, 10.2 56.2, 10.1 56.1))'"
                .to_owned()
        })
    }

    /// A point on an edge is inside, even on the edge of a hole.
    fn contains(&self, point: Point) -> bool {
        self.0.iter().any(|polygon| polygon.intersects(&coord(point)))
    }
}

/// The `wkt` crate ignores what follows a geometry, and recurses without limit. So the brackets
/// must close at the text's end, and nest no deeper than those of a `MULTIPOLYGON`.
fn parse_wkt(text: &str) -> Option<Wkt> {
    let mut depth = 0;
    let end = text.find(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth > 3 || depth == 0 && c == ')'
    })?;
    (text[end..].trim_end() == ")").then(|| text.replace(char::is_whitespace, " ").parse().ok())?
}

fn polygon(polygon: &wkt::types::Polygon) -> Option<Polygon> {
    let mut rings = polygon.rings().iter().map(|ring| -> Option<LineString> {
        let corners = Some(ring.coords()).filter(|corners| corners.len() >= 3)?;
        corners.iter().map(|corner| on_earth(corner).map(coord)).collect()
    });
    Some(Polygon::new(rings.next()??, rings.collect::<Option<_>>()?))
}

fn on_earth(&wkt::types::Coord { x, y, z, m }: &wkt::types::Coord) -> Option<Point> {
    Point::new(y, x).filter(|_| z.is_none() && m.is_none())
}

fn coord(point: Point) -> Coord {
    Coord { x: point.longitude, y: point.latitude }
}
