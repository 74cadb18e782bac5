//! The JSON that describes groups and arrays, as it is written.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::element::Element;
use crate::DType;

/// A group or an array, with its attributes apart.
#[derive(Clone, Default)]
pub(super) struct Entry {
    pub array: Option<Value>,
    pub attributes: Map<String, Value>,
}

/// How an array is cut up.
pub(super) struct Grid<'a> {
    pub shape: &'a [usize],
    /// What a file holds.
    pub chunk: &'a [usize],
    /// What can be decoded by itself, if less than a file.
    pub subchunk: Option<&'a [usize]>,
}

/// An array that is compressed as zarr 2 does by default, which is quick to write and to read.
pub(super) fn array(version: u8, element: &Element, grid: Grid) -> Value {
    let Grid { shape, chunk, subchunk } = grid;
    let (is_text, size) = (matches!(element, Element::Text), element.size());
    let fill: Value = match element {
        Element::Number(DType::Bool) => false.into(),
        Element::Number(_) => 0.into(),
        Element::Records(_) => BASE64_STANDARD.encode(vec![0; size]).into(),
        _ => "".into(),
    };
    if version == 2 {
        return json!({
            "zarr_format": 2,
            "shape": shape,
            "chunks": chunk,
            "dtype": element.spelling(version),
            "fill_value": fill,
            "order": "C",
            "filters": is_text.then(|| json!([{"id": "vlen-utf8"}])),
            "compressor": {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1, "blocksize": 0},
        });
    }
    let codec = |name, settings| json!({"name": name, "configuration": settings});
    let bytes = codec("bytes", json!({"endian": "little"}));
    let (first, size) =
        if is_text { (codec("vlen-utf8", json!({})), 1) } else { (bytes.clone(), size) };
    let blosc = json!({"cname": "lz4", "clevel": 5, "shuffle": "shuffle", "typesize": size, "blocksize": 0});
    let mut codecs = json!([first, codec("blosc", blosc)]);
    if let Some(subchunk) = subchunk {
        let index = json!([bytes, {"name": "crc32c"}]);
        let shards = json!({"chunk_shape": subchunk, "codecs": codecs, "index_codecs": index});
        codecs = json!([codec("sharding_indexed", shards)]);
    }
    json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": element.spelling(version),
        "fill_value": fill,
        "chunk_grid": codec("regular", json!({"chunk_shape": chunk})),
        "chunk_key_encoding": codec("default", json!({"separator": "/"})),
        "codecs": codecs,
    })
}

/// The files that describe some entries. The root's has a copy of them all, which spares a reader
/// a request for each.
pub(super) fn files(version: u8, entries: BTreeMap<String, Entry>) -> Map<String, Value> {
    let (mut files, mut by_name) = (Map::new(), Map::new());
    for (name, Entry { array, attributes }) in entries {
        let key = |file| crate::formats::tree::child(&name, file);
        if version == 2 {
            let file = if array.is_some() { ".zarray" } else { ".zgroup" };
            files.insert(key(file), array.unwrap_or(json!({"zarr_format": 2})));
            files.insert(key(".zattrs"), attributes.into());
            continue;
        }
        let mut about = array.unwrap_or(json!({"zarr_format": 3, "node_type": "group"}));
        about["attributes"] = attributes.into();
        files.insert(key("zarr.json"), about.clone());
        by_name.extend((!name.is_empty()).then_some((name, about)));
    }
    if version == 2 {
        let all = json!({"zarr_consolidated_format": 1, "metadata": files});
        files.insert(".zmetadata".into(), all);
    } else {
        let all = json!({"kind": "inline", "must_understand": false, "metadata": by_name});
        files["zarr.json"]["consolidated_metadata"] = all;
    }
    files
}
