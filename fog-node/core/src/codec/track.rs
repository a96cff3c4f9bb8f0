//! Encodes the values of one field, each relative to those that the subscription carried before.

use fogcep_model::{Duration, Malformed, Point, Time, Type, Value};

use super::bits::{BitReader, BitWriter, choice_bits, unzigzag, width, zigzag};

/// How many values of a field both ends remember. The oldest makes room.
const KNOWN_VALUES: usize = 256;
/// Referring to a remembered number saves nothing if the number has fewer bits than this.
const KNOWN_FROM_BITS: u32 = 10;
/// Longer texts are not remembered.
const KNOWN_UP_TO_BYTES: usize = 64;
/// This stands in for a number of decimal places when a float is sent as its raw bits.
const RAW: usize = 7;

/// How a value is encoded. Keeping the previous way takes one bit, and changing it takes three.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Whole,
    /// The value is sent as its difference from the previous one.
    Change,
    Known,
    Null,
}

const WAYS: [Way; 4] = [Way::Whole, Way::Change, Way::Known, Way::Null];

#[derive(Default)]
struct Known<T> {
    values: Vec<T>,
    added: usize,
}

impl<T> Known<T> {
    fn add(&mut self, value: T) {
        match self.values.get_mut(self.added % KNOWN_VALUES) {
            Some(oldest) => *oldest = value,
            None => self.values.push(value),
        }
        self.added += 1;
    }

    fn read(&self, input: &mut BitReader) -> Result<&T, Malformed> {
        Ok(&self.values[input.choice(self.values.len())?])
    }
}

/// What both ends remember of a field. Writing a value changes it just as reading that value does.
pub(super) struct Track {
    way: Way,
    width: u32,
    decimals: usize,
    last_number: i64,
    last_bytes: Vec<u8>,
    numbers: Known<i64>,
    texts: Known<Box<[u8]>>,
}

impl Track {
    pub(super) fn new() -> Self {
        Self {
            way: Way::Whole,
            width: 5,
            decimals: 0,
            last_number: 0,
            last_bytes: Vec::new(),
            numbers: Known::default(),
            texts: Known::default(),
        }
    }

    pub(super) fn takes(ty: &Type) -> bool {
        !matches!(ty, Type::List(_) | Type::Record(_))
    }

    /// `time` is that of the value's event.
    pub(super) fn write(&mut self, value: &Value, time: Time, out: &mut BitWriter) {
        match value {
            Value::Null => self.write_way(Way::Null, out),
            Value::Int(int) => self.write_number(*int, out),
            Value::Float(float) => self.write_float(*float, out),
            Value::Text(text) => self.write_bytes(text.as_bytes(), out),
            Value::Bytes(bytes) => self.write_bytes(bytes, out),
            Value::Point(point) => {
                self.write_float(point.latitude, out);
                self.write_float(point.longitude, out);
            }
            Value::Bool(truth) => {
                self.write_way(Way::Whole, out);
                out.flag(*truth);
            }
            Value::Time(own) => {
                self.write_way(Way::Whole, out);
                out.time(*own, time);
            }
            Value::Duration(duration) => {
                self.write_way(Way::Whole, out);
                out.time(Time::from_micros(duration.micros()), Time::default());
            }
            Value::List(_) | Value::Record(_) => unreachable!("these travel in columns"),
        }
    }

    pub(super) fn read(
        &mut self,
        ty: &Type,
        time: Time,
        input: &mut BitReader,
    ) -> Result<Value, Malformed> {
        if self.read_way(input)? == Way::Null {
            return Ok(Value::Null);
        }
        Ok(match ty {
            Type::Int => Value::Int(self.read_number(input)?),
            Type::Float => Value::Float(self.read_float(input)?),
            Type::Text => str::from_utf8(self.read_bytes(input)?).map_err(|_| Malformed)?.into(),
            Type::Bytes => Value::Bytes(self.read_bytes(input)?.into()),
            Type::Point => {
                let latitude = self.read_float(input)?;
                self.read_way(input)?;
                Value::Point(Point::new(latitude, self.read_float(input)?).ok_or(Malformed)?)
            }
            Type::Bool => Value::Bool(input.flag()?),
            Type::Time => Value::Time(input.time(time)?),
            Type::Duration => {
                Value::Duration(Duration::from_micros(input.time(Time::default())?.micros()))
            }
            Type::List(_) | Type::Record(_) => return Err(Malformed),
        })
    }

    fn write_way(&mut self, way: Way, out: &mut BitWriter) {
        if out.flag(way != self.way) {
            out.choice(way as usize, WAYS.len());
            self.way = way;
        }
    }

    fn read_way(&mut self, input: &mut BitReader) -> Result<Way, Malformed> {
        if input.flag()? {
            self.way = WAYS[input.choice(WAYS.len())?];
        }
        Ok(self.way)
    }

    fn write_number(&mut self, number: i64, out: &mut BitWriter) {
        let (whole, change) = (number as u64, zigzag(number.wrapping_sub(self.last_number)));
        let known = &self.numbers.values;
        let index = is_wide(number).then(|| known.iter().position(|&own| own == number)).flatten();
        let ways = [
            index.map(|index| (Way::Known, index as u64, choice_bits(known.len()))),
            Some((Way::Whole, whole, width(whole))),
            Some((Way::Change, change, width(change))),
        ];
        let cost = |&(way, _, bits): &(Way, u64, u32)| bits + if way == self.way { 0 } else { 4 };
        let (way, sent, _) = ways.into_iter().flatten().min_by_key(cost).expect("there are ways");
        self.write_way(way, out);
        match way {
            Way::Known => out.choice(sent as usize, self.numbers.values.len()),
            _ => out.number(sent, std::mem::replace(&mut self.width, width(sent))),
        }
        self.note_number(number);
    }

    fn read_number(&mut self, input: &mut BitReader) -> Result<i64, Malformed> {
        let number = if self.way == Way::Known {
            *self.numbers.read(input)?
        } else {
            let sent = input.number(self.width)?;
            self.width = width(sent);
            match self.way {
                Way::Change => self.last_number.wrapping_add(unzigzag(sent)),
                _ => sent as i64,
            }
        };
        self.note_number(number);
        Ok(number)
    }

    fn note_number(&mut self, number: i64) {
        self.last_number = number;
        if self.way != Way::Known && is_wide(number) && !self.numbers.values.contains(&number) {
            self.numbers.add(number);
        }
    }

    /// Writes a float as a whole number of tenths, hundredths or the like, if it is one.
    fn write_float(&mut self, float: f64, out: &mut BitWriter) {
        let exact = |decimals: usize| {
            let number = (float * scale(decimals)).round() as i64;
            let back = number as f64 / scale(decimals);
            (back.to_bits() == float.to_bits()).then_some((decimals, number))
        };
        let fewest = (0..RAW).find_map(exact).unwrap_or((RAW, float.to_bits() as i64));
        let is_near = (fewest.0..RAW.min(fewest.0 + 3)).contains(&self.decimals);
        let (decimals, number) = exact(self.decimals).filter(|_| is_near).unwrap_or(fewest);
        self.write_number(number, out);
        if out.flag(decimals != self.decimals) {
            out.choice(decimals, RAW + 1);
            self.decimals = decimals;
        }
    }

    fn read_float(&mut self, input: &mut BitReader) -> Result<f64, Malformed> {
        let number = self.read_number(input)?;
        if input.flag()? {
            self.decimals = input.choice(RAW + 1)?;
        }
        let float = match self.decimals {
            RAW => f64::from_bits(number as u64),
            decimals => number as f64 / scale(decimals),
        };
        if float.is_finite() { Ok(float) } else { Err(Malformed) }
    }

    /// A new text leaves out the start that it shares with the last, as names of devices do.
    fn write_bytes(&mut self, bytes: &[u8], out: &mut BitWriter) {
        if let Some(index) = self.texts.values.iter().position(|known| **known == *bytes) {
            self.write_way(Way::Known, out);
            out.choice(index, self.texts.values.len());
        } else {
            let shared = bytes.iter().zip(&self.last_bytes).take_while(|(a, b)| a == b).count();
            self.write_way(Way::Whole, out);
            out.choice(shared, self.last_bytes.len() + 1);
            out.bytes(&bytes[shared..]);
        }
        bytes.clone_into(&mut self.last_bytes);
        self.note_bytes();
    }

    fn read_bytes(&mut self, input: &mut BitReader) -> Result<&[u8], Malformed> {
        if self.way == Way::Known {
            self.last_bytes = self.texts.read(input)?.to_vec();
        } else {
            self.last_bytes.truncate(input.choice(self.last_bytes.len() + 1)?);
            self.last_bytes.extend(input.bytes()?);
        }
        if self.last_bytes.len() > super::rows::MAX_BYTES {
            return Err(Malformed);
        }
        self.note_bytes();
        Ok(&self.last_bytes)
    }

    fn note_bytes(&mut self) {
        if self.way != Way::Known && self.last_bytes.len() <= KNOWN_UP_TO_BYTES {
            self.texts.add(self.last_bytes[..].into());
        }
    }
}

fn is_wide(number: i64) -> bool {
    width(number.unsigned_abs()) >= KNOWN_FROM_BITS
}

fn scale(decimals: usize) -> f64 {
    10u32.pow(decimals as u32).into()
}
