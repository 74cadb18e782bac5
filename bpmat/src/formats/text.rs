//! Text files, gzipped or not.

mod names;

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use libdeflater::{CompressionLvl, Compressor};
pub(super) use names::NameList;

use crate::error::At;
use crate::storage::{self, BlobReader};
use crate::{Error, Result};

/// The longest line. A table of ten million cells has shorter ones.
pub(super) const MAX_LINE: u64 = 1 << 28;

/// The content of a file, inflated if it is gzipped.
pub(super) enum Text {
    Plain(BufReader<BlobReader>),
    Gzip(Box<MultiGzDecoder<BufReader<BlobReader>>>),
}

impl Text {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = storage::open_file(path)?.stream();
        Ok(match file.fill_buf().at(path)?.starts_with(b"\x1f\x8b") {
            true => Self::Gzip(MultiGzDecoder::new(file).into()),
            false => Self::Plain(file),
        })
    }

    /// How many bytes of the file have been read.
    pub fn position(&self) -> u64 {
        match self {
            Self::Plain(file) => file.get_ref().position(),
            Self::Gzip(decoder) => decoder.get_ref().get_ref().position(),
        }
    }
}

impl Read for Text {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(file) => file.read(out),
            Self::Gzip(decoder) => decoder.read(out).map_err(|error| {
                io::Error::other(format!("its gzip stream is cut short or damaged: {error}"))
            }),
        }
    }
}

/// The rows of a table that are not empty.
pub(super) struct Rows {
    reader: csv::Reader<io::Take<io::Chain<Text, &'static [u8]>>>,
    path: Box<Path>,
}

impl Rows {
    pub fn open(path: &Path, separator: u8) -> Result<Self> {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(separator).buffer_capacity(1 << 16);
        // With the default, the line that a row is said to be on is one too early after a CRLF.
        builder.terminator(csv::Terminator::Any(b'\n'));
        let ended = Text::open(path)?.chain(&b"\n"[..]);
        Ok(Self { reader: builder.from_reader(ended.take(0)), path: path.into() })
    }

    /// Reads the next into `row`, and returns the line that it ends on. Its cells may have spaces
    /// around them.
    pub fn read(&mut self, row: &mut csv::StringRecord) -> Result<Option<u64>> {
        loop {
            self.reader.get_mut().set_limit(MAX_LINE);
            let read = self.reader.read_record(row);
            let line = (self.reader.position().line() - 1).max(1);
            match read.as_ref().map_err(csv::Error::kind) {
                _ if self.reader.get_ref().limit() == 0 => {
                    let cause = format!("it is past the limit of {MAX_LINE} bytes");
                    return Err(at_line(&self.path, line, cause));
                }
                Ok(false) => return Ok(None),
                Ok(true) if row.as_slice().trim_ascii().is_empty() => {}
                Ok(true) => return Ok(Some(line)),
                Err(csv::ErrorKind::Utf8 { .. }) => {
                    return Err(at_line(&self.path, line, "it is not UTF-8"));
                }
                Err(_) => return read.map(|_| None).map_err(|e| Error::format(&*self.path, e)),
            }
        }
    }

    /// How many bytes of the file have been read.
    pub fn position(&self) -> u64 {
        self.reader.get_ref().get_ref().get_ref().0.position()
    }
}

pub(super) fn at_line(path: &Path, line: u64, cause: impl Display) -> Error {
    Error::format(path, format!("line {line}: {cause}"))
}

/// The start of some text, in quotes, for an error.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// `text` as one member of a gzip file. Any number of those can follow each other.
pub(super) fn gzip(text: &[u8]) -> Result<Vec<u8>> {
    let mut compressor = Compressor::new(CompressionLvl::new(2).unwrap_or_default());
    let mut packed = vec![0; compressor.gzip_compress_bound(text.len())];
    let len = compressor.gzip_compress(text, &mut packed);
    packed.truncate(len.map_err(|error| Error::Invalid(error.to_string()))?);
    Ok(packed)
}
