//! Describing an array, to people and as JSON.

use bpmat::array::{Array, Attr, Dim, Scalar};

use bytesize::ByteSize;
use serde_json::{Value, json};

fn to_json(scalar: &Scalar) -> Value {
    match scalar {
        Scalar::Int(value) => serde_json::Number::from_i128(*value).into(),
        Scalar::Float(value) => json!(value),
        Scalar::Text(value) => json!(value),
        Scalar::Bytes(value) => json!(String::from_utf8_lossy(value)),
        Scalar::Bool(value) => json!(value),
    }
}

pub fn describe(array: &Array, json: bool) -> String {
    let (schema, fragments) = (array.schema(), array.fragments().len());
    let (cells, bytes) = array.fragments().fold((0, 0), |all, one| (all.0 + one.0, all.1 + one.1));
    let format = if schema.sparse { "sparse array" } else { "dense array" };
    if json {
        let pair = |(low, high): &(Scalar, Scalar)| [low, high].map(to_json);
        let dim = |Dim { name, kind, domain, tile, .. }: &Dim| {
            let (domain, tile) = (domain.as_ref().map(pair), tile.as_ref().map(to_json));
            json!({"name": name, "dtype": kind.to_string(), "domain": domain, "tile": tile})
        };
        let attr =
            |a: &Attr| json!({"name": a.name, "dtype": a.kind.to_string(), "nullable": a.nullable});
        let ends = array.nonempty_domain().map(|ends| ends.iter().map(pair).collect::<Value>());
        let description = json!({
            "path": array.path().to_string_lossy(),
            "format": format,
            "version": array.version(),
            "dims": schema.dims.iter().map(dim).collect::<Value>(),
            "attrs": schema.attrs.iter().map(attr).collect::<Value>(),
            "nonempty_domain": ends,
            "fragments": fragments,
            "stored_cells": cells,
            "bytes": bytes,
        });
        return format!("{description:#}");
    }

    let mut lines = vec![("format", format.into()), ("version", array.version().to_string())];
    for Dim { name, kind, domain, tile, .. } in &schema.dims {
        let domain =
            domain.as_ref().map(|(low, high)| format!(", {low} to {high}")).unwrap_or_default();
        let tile = tile.as_ref().map(|tile| format!(", tiles of {tile}")).unwrap_or_default();
        lines.push(("dimension", format!("{name:?}: {kind}{domain}{tile}")));
    }
    for Attr { name, kind, nullable, .. } in &schema.attrs {
        lines.push((
            "attribute",
            format!("{name:?}: {kind}{}", if *nullable { ", nullable" } else { "" }),
        ));
    }
    lines.push((
        "fragments",
        format!("{fragments}, with {cells} cells in {}", ByteSize(bytes).display().si()),
    ));
    crate::info::table(lines.into_iter().map(|(label, value)| (label, Some(value))).collect())
}
