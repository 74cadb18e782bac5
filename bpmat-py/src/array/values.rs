//! Python's values as an array's, and back. `bpmat.arrays` gives them the forms expected here.

use bpmat::array::{Attr, Cells, Dim, Metadata, Query, Scalar, Schema, Span};
use bpmat::codec::tile::{Codec, Compressor, Shuffle};

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyString, PyTuple};

use crate::column::{self, Values};
use crate::error::parse;

pub struct Value(pub Scalar);

impl FromPyObject<'_, '_> for Value {
    type Error = PyErr;

    fn extract(value: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(Self(if value.is_instance_of::<PyBool>() {
            Scalar::Bool(value.extract()?)
        } else if value.is_instance_of::<PyInt>() {
            Scalar::Int(value.extract()?)
        } else if value.is_instance_of::<PyFloat>() {
            Scalar::Float(value.extract()?)
        } else if value.is_instance_of::<PyString>() {
            Scalar::Text(value.extract()?)
        } else if let Ok(bytes) = value.cast::<PyBytes>() {
            bytes.as_bytes().into()
        } else {
            let kind = value.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "expected a number, a string or bytes, not {kind}"
            )));
        }))
    }
}

impl<'py> IntoPyObject<'py> for Value {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self.0 {
            Scalar::Bool(value) => value.into_bound_py_any(py),
            Scalar::Int(value) => value.into_bound_py_any(py),
            Scalar::Float(value) => value.into_bound_py_any(py),
            Scalar::Text(value) => value.into_bound_py_any(py),
            Scalar::Bytes(value) => value.into_bound_py_any(py),
        }
    }
}

pub fn metadata(value: &Bound<PyAny>) -> PyResult<Metadata> {
    Ok(match value.is_instance_of::<PyTuple>() {
        true => {
            Metadata::Tuple(value.extract::<Vec<Value>>()?.into_iter().map(|item| item.0).collect())
        }
        false => Metadata::One(value.extract::<Value>()?.0),
    })
}

pub fn from_metadata(py: Python, value: Metadata) -> PyResult<Bound<PyAny>> {
    match value {
        Metadata::One(value) => Value(value).into_pyobject(py),
        Metadata::Tuple(items) => {
            PyTuple::new(py, items.into_iter().map(Value)).map(Bound::into_any)
        }
    }
}

/// The compressor, its level and the shuffle.
pub type CodecParts = (String, i32, usize);
type DimParts = (String, String, Option<(Value, Value)>, Option<Value>, CodecParts);
type AttrParts = (String, String, bool, Option<Value>, CodecParts);
pub type SchemaParts = (Vec<DimParts>, Vec<AttrParts>, bool, bool, Option<usize>, String, String);

pub fn codec((name, level, shuffle): CodecParts) -> PyResult<Codec> {
    let shuffle = [Shuffle::None, Shuffle::Byte, Shuffle::Bit][shuffle % 3];
    Ok(match &*name {
        "auto" => Codec::Auto,
        "plain" => Codec::Plain,
        "bitpack" => Codec::BitPack,
        "lz4" => Codec::Compress(shuffle, Compressor::Lz4),
        "zstd" => Codec::Compress(shuffle, Compressor::Zstd(level)),
        "zlib" => Codec::Compress(shuffle, Compressor::Zlib(level)),
        _ => return Err(PyValueError::new_err(format!("there is no codec {name:?}"))),
    })
}

fn from_codec(codec: Codec) -> CodecParts {
    let (name, level, shuffle) = match codec {
        Codec::Auto => ("auto", 0, Shuffle::None),
        Codec::Plain => ("plain", 0, Shuffle::None),
        Codec::BitPack => ("bitpack", 0, Shuffle::None),
        Codec::Compress(shuffle, Compressor::Lz4) => ("lz4", 0, shuffle),
        Codec::Compress(shuffle, Compressor::Zstd(level)) => ("zstd", level, shuffle),
        Codec::Compress(shuffle, Compressor::Zlib(level)) => ("zlib", level, shuffle),
    };
    (name.into(), level, shuffle as usize)
}

pub fn schema(
    (dims, attrs, sparse, allows_duplicates, capacity, tiles, cells): SchemaParts,
) -> PyResult<Schema> {
    let dim = |(name, kind, domain, tile, parts): DimParts| {
        let (domain, tile) = (domain.map(|(low, high)| (low.0, high.0)), tile.map(|tile| tile.0));
        Ok(Dim { name, kind: parse(&kind)?, domain, tile, codec: codec(parts)? })
    };
    let attr = |(name, kind, nullable, fill, parts): AttrParts| {
        Ok(Attr {
            name,
            kind: parse(&kind)?,
            nullable,
            fill: fill.map(|fill| fill.0),
            codec: codec(parts)?,
        })
    };
    Ok(Schema {
        dims: dims.into_iter().map(dim).collect::<PyResult<_>>()?,
        attrs: attrs.into_iter().map(attr).collect::<PyResult<_>>()?,
        sparse,
        allows_duplicates,
        capacity: capacity.unwrap_or(Schema::DEFAULT_CAPACITY),
        tile_order: parse(&tiles)?,
        cell_order: parse(&cells)?,
    })
}

pub fn from_schema(schema: Schema) -> SchemaParts {
    let dim = |Dim { name, kind, domain, tile, codec }| {
        let domain = domain.map(|(low, high)| (Value(low), Value(high)));
        (name, kind.to_string(), domain, tile.map(Value), from_codec(codec))
    };
    let attr = |Attr { name, kind, nullable, fill, codec }| {
        (name, kind.to_string(), nullable, fill.map(Value), from_codec(codec))
    };
    let (dims, attrs) =
        (schema.dims.into_iter().map(dim).collect(), schema.attrs.into_iter().map(attr).collect());
    let (tiles, cells) = (schema.tile_order.to_string(), schema.cell_order.to_string());
    (dims, attrs, schema.sparse, schema.allows_duplicates, Some(schema.capacity), tiles, cells)
}

pub type SpanParts = (Option<Value>, Option<Value>);

pub fn span((low, high): SpanParts) -> Span {
    Span { low: low.map(|low| low.0), high: high.map(|high| high.0) }
}

/// The spans, the fields and the condition.
pub type QueryParts = (Vec<Vec<SpanParts>>, Vec<String>, Option<String>);

pub fn query((spans, fields, condition): QueryParts) -> Query {
    Query {
        spans: spans.into_iter().map(|spans| spans.into_iter().map(span).collect()).collect(),
        fields: Some(fields),
        condition,
    }
}

/// The shape, each column, and the tiles and the bytes read.
pub type CellsParts<'py> = (Vec<usize>, Vec<Values<'py>>, u64, u64);

pub fn from_cells(py: Python, Cells { shape, columns, touched }: Cells) -> PyResult<CellsParts> {
    let columns = columns.into_iter().map(|(_, values)| column::values(py, values));
    Ok((shape, columns.collect::<PyResult<_>>()?, touched.tiles, touched.bytes))
}
