//! The types of an array's elements, as each version spells them.
//!
//! `zarrs` has no records, and no padded bytes. Those are given to it as opaque bytes.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Column, DType, Kind, Result};

/// The largest record, or padded string.
const MAX_SIZE: usize = 1 << 20;

#[derive(Clone)]
pub(super) enum Element {
    Number(DType),
    /// UTF-8 of any length.
    Text,
    /// Padded to so many bytes.
    Bytes(usize),
    /// Padded to so many letters.
    Utf32(usize),
    Records(Vec<(String, Element)>),
}

impl Element {
    /// Version 2's `dtype`, or version 3's `data_type`.
    pub fn parse(spelling: &Value) -> Option<Self> {
        let settings = &spelling["configuration"];
        let bytes = || settings["length_bytes"].as_u64().map(|bytes| bytes as usize);
        let element = match spelling.as_str().or(spelling["name"].as_str()) {
            None => Self::records(spelling),
            Some("struct" | "structured") => Self::records(&settings["fields"]),
            Some("string" | "|O") => Some(Self::Text),
            Some("null_terminated_bytes") => bytes().map(Self::Bytes),
            Some("fixed_length_utf32") => bytes().map(|bytes| Self::Utf32(bytes / 4)),
            Some(name) => match name.split_at_checked(2)? {
                ("|S", len) => len.parse().ok().map(Self::Bytes),
                ("<U", len) => len.parse().ok().map(Self::Utf32),
                _ => {
                    let is_named = |dtype: &DType| {
                        name == dtype.name() || name.get(1..) == numpy_name(*dtype).get(1..)
                    };
                    DType::ALL.into_iter().find(is_named).map(Self::Number)
                }
            },
        };
        element.filter(|element| (1..=MAX_SIZE).contains(&element.size()))
    }

    fn records(fields: &Value) -> Option<Self> {
        let field = |field: &Value| {
            let (name, spelling) = match field.as_array().map(Vec::as_slice) {
                Some([name, spelling]) => (name, spelling),
                _ => (&field["name"], &field["data_type"]),
            };
            let is_big_endian = spelling.as_str().is_some_and(|name| name.starts_with('>'));
            match Self::parse(spelling).filter(|_| !is_big_endian)? {
                Self::Text | Self::Records(_) => None,
                element => Some((name.as_str()?.into(), element)),
            }
        };
        fields.as_array()?.iter().map(field).collect::<Option<_>>().map(Self::Records)
    }

    pub fn spelling(&self, version: u8) -> Value {
        let fields = |fields: &[(String, Self)]| -> Value {
            fields.iter().map(|(name, field)| json!([name, field.spelling(version)])).collect()
        };
        let padded = |name| json!({"name": name, "configuration": {"length_bytes": self.size()}});
        match (self, version) {
            (Self::Number(dtype), 2) => numpy_name(*dtype).into(),
            (Self::Number(dtype), _) => dtype.name().into(),
            (Self::Text, 2) => "|O".into(),
            (Self::Text, _) => "string".into(),
            (Self::Bytes(len), 2) => format!("|S{len}").into(),
            (Self::Bytes(_), _) => padded("null_terminated_bytes"),
            (Self::Utf32(len), 2) => format!("<U{len}").into(),
            (Self::Utf32(_), _) => padded("fixed_length_utf32"),
            (Self::Records(all), 2) => fields(all),
            (Self::Records(all), _) => {
                json!({"name": "structured", "configuration": {"fields": fields(all)}})
            }
        }
    }

    /// Its bytes in memory. For text, that is a guess.
    pub fn size(&self) -> usize {
        match self {
            Self::Number(dtype) => dtype.size(),
            Self::Text => 16,
            Self::Bytes(len) => *len,
            Self::Utf32(len) => len.saturating_mul(4),
            Self::Records(fields) => fields.iter().map(|(_, field)| field.size()).sum(),
        }
    }

    pub fn is_opaque(&self) -> bool {
        !matches!(self, Self::Number(_) | Self::Text)
    }

    /// The bytes of an opaque element's fill value. One that isn't text stands for zeros.
    pub fn bytes_of(&self, fill: &Value) -> Vec<u8> {
        let text = fill.as_str().unwrap_or_default();
        let mut bytes = match self {
            Self::Utf32(_) => text.chars().flat_map(|one| u32::from(one).to_le_bytes()).collect(),
            _ => BASE64_STANDARD.decode(text).unwrap_or_default(),
        };
        bytes.resize(self.size(), 0);
        bytes
    }

    pub fn kind(&self) -> Kind {
        if let Self::Number(dtype) = self { (*dtype).into() } else { Kind::Text }
    }

    /// The values whose bytes these are.
    pub fn column<'a>(&self, values: impl ExactSizeIterator<Item = &'a [u8]>) -> Result<Column> {
        match self {
            Self::Number(dtype) => Column::from_value_bytes(&(*dtype).into(), values),
            Self::Utf32(_) => {
                let letter = |bytes: &[u8; 4]| char::from_u32(u32::from_le_bytes(*bytes));
                let text = |bytes: &[u8]| {
                    let text: Option<String> = bytes.as_chunks().0.iter().map(letter).collect();
                    // What is not Unicode fails below, as what is not UTF-8 does.
                    text.map_or(vec![0xff], |text| text.trim_end_matches('\0').into())
                };
                Column::from_byte_strings(values.map(text)).conform("it", &Kind::Text, false)
            }
            _ => {
                let unpadded = |bytes: &'a [u8]| {
                    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
                };
                Column::from_byte_strings(values.map(unpadded)).conform("it", &Kind::Text, false)
            }
        }
    }
}

fn numpy_name(dtype: DType) -> String {
    let letter = match dtype {
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed() => 'i',
        _ => 'u',
    };
    format!("{}{letter}{}", if dtype.size() == 1 { '|' } else { '<' }, dtype.size())
}
