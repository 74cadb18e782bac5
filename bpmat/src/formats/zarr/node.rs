//! The groups and arrays of a store that is being read.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::array::Array;
use super::element::Element;
use super::metadata::Entry;
use super::output::is_name;
use super::store::{Chunks, Store};
use crate::dataset::Series;
use crate::formats::tree::{self, Content, Node as _};
use crate::matrix::foreign::Elements;
use crate::{Error, Result};

/// The largest file of metadata.
const MAX_JSON: u64 = 1 << 28;

#[derive(Clone)]
pub struct Node {
    store: Arc<Store>,
    name: String,
    entry: Arc<Entry>,
}

impl Node {
    /// The root group of a folder or a zip file.
    pub fn open(path: &Path) -> Result<Self> {
        let root = Self::load(&Store::open(path)?.into(), String::new())?;
        root.ok_or_else(|| Error::format(path, "not a Zarr store: it has no zarr.json or .zgroup"))
    }

    fn load(store: &Arc<Store>, name: String) -> Result<Option<Self>> {
        let json = |file: &str| -> Result<Option<Map<_, _>>> {
            let Some(blob) = store.file(&tree::child(&name, file))? else { return Ok(None) };
            let parsed = serde_json::from_slice(&blob.read(0..blob.len().min(MAX_JSON))?);
            parsed.map(Some).map_err(|error| blob.damaged(error))
        };
        let entry = match json("zarr.json")? {
            Some(mut about) => {
                let attributes = about.remove("attributes").unwrap_or_default();
                let is_array = about.get("node_type").is_some_and(|kind| kind == "array");
                let attributes = attributes.as_object().cloned().unwrap_or_default();
                Entry { array: is_array.then(|| about.into()), attributes }
            }
            None => match json(".zarray")? {
                None if json(".zgroup")?.is_none() => return Ok(None),
                array => Entry {
                    array: array.map(Into::into),
                    attributes: json(".zattrs")?.unwrap_or_default(),
                },
            },
        };
        Ok(Some(Self { store: store.clone(), name, entry: entry.into() }))
    }

    fn about(&self) -> Result<&Value> {
        self.entry.array.as_ref().ok_or_else(|| self.damaged("is a group, not an array"))
    }

    fn element(&self) -> Result<Element> {
        let spelling = self.about()?.get("dtype").unwrap_or(&self.about()?["data_type"]);
        let element = Element::parse(spelling);
        element
            .ok_or_else(|| self.damaged(format!("bpmat has nothing to hold its type, {spelling}")))
    }

    fn array(&self) -> Result<Array> {
        let (store, folder) = (self.store.clone(), self.name.clone());
        let chunks = Chunks { store, folder, latest: Default::default() };
        Array::open(chunks, self.about()?.clone(), self.element()?, self.blame())
    }

    /// An attribute that is a value, or a list of them, that `take` accepts.
    fn list<T>(&self, name: &str, take: impl Fn(&Value) -> Option<T>) -> Result<Option<Vec<T>>> {
        let Some(value) = self.entry.attributes.get(name) else { return Ok(None) };
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let list = values.iter().map(take).collect::<Option<_>>().map(Some);
        list.ok_or_else(|| self.damaged(format!("the attribute {name} is {value}")))
    }
}

impl tree::Node for Node {
    fn path(&self) -> &Path {
        &self.store.path
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn find(&self, path: &str) -> Result<Option<Self>> {
        match path.trim_matches('/') {
            "" => Ok(Some(self.clone())),
            // No name may lead out of the store.
            path if !path.split('/').all(is_name) => Ok(None),
            path => Self::load(&self.store, tree::child(&self.name, path)),
        }
    }

    fn is_group(&self) -> bool {
        self.entry.array.is_none()
    }

    fn members(&self) -> Result<Vec<Self>> {
        let mut members = Vec::new();
        if self.is_group() {
            for own in self.store.folders(&tree::child(&self.name, ""))? {
                let name = tree::child(&self.name, &own);
                // A folder that has lost its description counts as a group, so that it is missed.
                let bare = || Self { name: name.clone(), entry: Arc::default(), ..self.clone() };
                let is_litter = own.starts_with('.') || own == "__MACOSX";
                members.extend(self.find(&own)?.or_else(|| (!is_litter).then(bare)));
            }
        }
        Ok(members)
    }

    fn shape(&self) -> Result<Vec<usize>> {
        serde_json::from_value(self.about()?["shape"].clone()).map_err(|error| self.damaged(error))
    }

    fn content(&self) -> Result<Content> {
        Ok(match self.element()? {
            Element::Records(fields) => Content::Records(fields.into_iter().map(|f| f.0).collect()),
            Element::Bytes(_) | Element::Utf32(_) => Content::PaddedText,
            Element::Number(_) | Element::Text => Content::Values,
        })
    }

    fn series(&self, field: Option<&str>) -> Result<Series> {
        match (self.element()?, self.shape()?.len()) {
            (Element::Number(_), rank @ (1 | 2)) => Ok(tree::series_of(self.numbers(rank)?, rank)),
            _ => self.array()?.series(field),
        }
    }

    fn numbers(&self, rank: usize) -> Result<Arc<dyn Elements>> {
        self.array()?.numbers(rank)
    }

    fn has_attribute(&self, name: &str) -> Result<bool> {
        Ok(self.entry.attributes.contains_key(name))
    }

    fn texts_attribute(&self, name: &str) -> Result<Option<Vec<String>>> {
        self.list(name, |value| value.as_str().map(String::from))
    }

    fn integers_attribute(&self, name: &str) -> Result<Option<Vec<i64>>> {
        self.list(name, |value| value.as_i64().or(value.as_bool().map(i64::from)))
    }
}
