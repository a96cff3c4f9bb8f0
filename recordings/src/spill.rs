//! Sorted runs in a temporary file, which has no name and so cannot outlive the process.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use fogcep_model::columns::{Data, Events, Origin};
use fogcep_model::{Time, Value};

use crate::merge::Block;

/// Writes runs one after another. A block is a length and then eight-byte words, column by column.
#[derive(Default)]
pub(crate) struct Spill {
    file: Option<Arc<File>>,
    /// Where the run that is being written lies.
    run: Range<u64>,
    buffer: Vec<u8>,
}

impl Spill {
    pub(crate) fn write(&mut self, (all, until): &Block) -> io::Result<()> {
        let out = &mut self.buffer;
        out.clear();
        put(out, [0, until.micros()]);
        for events in all {
            put(out, [events.len() as i64]);
            if !events.is_empty() {
                encode(events, out)?;
            }
        }
        let length = out.len() as u64 - 8;
        out[..8].copy_from_slice(&length.to_le_bytes());
        let mut file: &File = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(tempfile::tempfile()?)),
        };
        file.write_all(out)?;
        self.run.end += out.len() as u64;
        Ok(())
    }

    /// The blocks since the last call. They may be read once all writing is done.
    pub(crate) fn end_run(&mut self) -> Option<SpilledRun> {
        let range = self.run.clone();
        self.run.start = self.run.end;
        Some(SpilledRun { file: self.file.clone()?, range })
    }
}

pub(crate) struct SpilledRun {
    file: Arc<File>,
    range: Range<u64>,
}

impl SpilledRun {
    /// Appends the next block, and gives the time that it leads to. None at the end.
    pub(crate) fn read(&mut self, all: &mut [Events]) -> io::Result<Option<Time>> {
        if self.range.is_empty() {
            return Ok(None);
        }
        let mut file = &*self.file;
        let mut length = [0; 8];
        file.seek(SeekFrom::Start(self.range.start))?;
        file.read_exact(&mut length)?;
        let mut buffer = vec![0; u64::from_le_bytes(length) as usize];
        file.read_exact(&mut buffer)?;
        self.range.start += 8 + buffer.len() as u64;

        let bytes = &mut &buffer[..];
        let until = Time::from_micros(word(bytes));
        for events in all {
            match word(bytes) as usize {
                0 => {}
                count => decode(bytes, count, events).map_err(io::Error::other)?,
            }
        }
        Ok(Some(until))
    }
}

fn encode(events: &Events, out: &mut Vec<u8>) -> io::Result<()> {
    fn serialize(out: &mut Vec<u8>, value: &impl serde::Serialize) -> io::Result<()> {
        postcard::to_io(value, out).map(drop).map_err(io::Error::other)
    }
    let rows = 0..events.len();
    put(out, events.times.iter().map(|time| time.micros()));
    let mut origins: Vec<Origin> = Vec::new();
    let mut number = |origin: Origin| {
        origins.iter().position(|&known| known == origin).unwrap_or_else(|| {
            origins.push(origin);
            origins.len() - 1
        })
    };
    let stretches = events.origins.chunk_by(Origin::eq).map(|same| (number(same[0]), same.len()));
    let stretches: Vec<_> = stretches.collect();
    serialize(out, &(origins, stretches))?;
    for column in &events.columns {
        let may_be_null = rows.clone().take_while(|_| !column.nulls.is_empty());
        serialize(out, &may_be_null.filter(|&row| column.nulls.contains(row)).collect::<Vec<_>>())?;
        match &column.data {
            Data::Int(ints) => put(out, ints.iter().copied()),
            Data::Float(floats) => put(out, floats.iter().map(|float| float.to_bits() as i64)),
            Data::Text(texts) => {
                rows.clone().try_for_each(|row| serialize(out, &texts.get(row)))?
            }
            Data::Other(values) => serialize(out, values)?,
            Data::Absent => {}
        }
    }
    Ok(())
}

fn decode(bytes: &mut &[u8], count: usize, events: &mut Events) -> postcard::Result<()> {
    fn take<'a, T: serde::Deserialize<'a>>(bytes: &mut &'a [u8]) -> postcard::Result<T> {
        let (value, rest) = postcard::take_from_bytes(bytes)?;
        *bytes = rest;
        Ok(value)
    }
    let first_row = events.len();
    events.times.extend(words(bytes, count).map(Time::from_micros));
    events.ordinals.resize(first_row + count, 0);
    let (origins, stretches): (Vec<Origin>, Vec<(usize, usize)>) = take(bytes)?;
    for (number, length) in stretches {
        events.origins.extend(std::iter::repeat_n(origins[number], length));
    }
    for column in &mut events.columns {
        take::<Vec<usize>>(bytes)?.iter().for_each(|row| column.nulls.insert(first_row + row));
        match &mut column.data {
            Data::Int(ints) => ints.extend(words(bytes, count)),
            Data::Float(floats) => {
                floats.extend(words(bytes, count).map(|bits| f64::from_bits(bits as u64)));
            }
            Data::Text(texts) => {
                (0..count).try_for_each(|_| take(bytes).map(|text| texts.push(text)))?
            }
            Data::Other(values) => values.extend(take::<Vec<Value>>(bytes)?),
            Data::Absent => {}
        }
    }
    Ok(())
}

fn put(out: &mut Vec<u8>, words: impl IntoIterator<Item = i64>) {
    out.extend(words.into_iter().flat_map(i64::to_le_bytes));
}

fn words<'a>(bytes: &mut &'a [u8], count: usize) -> impl Iterator<Item = i64> + use<'a> {
    let (head, rest) = bytes.split_at(count * 8);
    *bytes = rest;
    head.as_chunks().0.iter().map(|word| i64::from_le_bytes(*word))
}

fn word(bytes: &mut &[u8]) -> i64 {
    words(bytes, 1).sum()
}
