//! An expression in a store of its own. The order of the fields here is part of the format.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::blocks::cells_of_shape;
use super::operand::{Operand, Source};
use super::{Expr, NdArray, Options, Term};
use crate::codec::tile::Codec;
use crate::column::block::{decode_column, encode_column};
use crate::expr::{Node, show_shape};
use crate::fragment::{self, Content, Extent, FragmentWriter, Sealed, Site, Snapshot};
use crate::{DType, Error, Location, Result, Scalar};

const KIND: &str = "expression";

/// The place of an earlier node.
type Id = usize;

#[derive(Default, Serialize, Deserialize)]
struct Saved {
    nodes: Vec<SavedNode>,
    fields: Vec<(String, Id)>,
    mask: Option<Id>,
}

#[derive(Serialize, Deserialize)]
enum SavedNode {
    Operand { source: SavedSource, dtype: DType, shape: Vec<usize> },
    Constant(Scalar),
    Cast(DType, Id),
    Call(String, Vec<Id>),
}

#[derive(Serialize, Deserialize)]
enum SavedSource {
    /// The path is from the folder that the expression is in, unless that is on another service.
    Array {
        path: Vec<u8>,
        field: String,
    },
    Block(Extent),
    Positions,
}

impl Expr {
    /// Stores the expression, not its values. Arrays must be on disk, and are named relative to it.
    /// Numbers in memory, such as the results of reductions, are stored inside it.
    pub fn save(&self, location: impl Into<Location>, overwrite: bool) -> Result<()> {
        let (lazy, refusal) = (self.lazy()?, Options { overwrite, ..Options::default() }.refusal());
        let site = Site::claim(&location.into(), KIND, |_| refusal)?;
        let (home, store) = (Location::from(site.path()), site.store().clone());
        let (mut saved, mut file) = (Saved::default(), FragmentWriter::create(&*store)?);
        let mut known = IndexMap::new();
        let mut add = |term: &Term| {
            term.fold(|term, args: &[Id]| {
                saved.nodes.push(match term.node() {
                    Node::Leaf(leaf) if known.contains_key(leaf) => return Ok(known[leaf]),
                    Node::Leaf(leaf) => {
                        if known.keys().any(|other| is_other_version(leaf, other)) {
                            let why = "a saved expression reads only the newest";
                            return Err(Error::Invalid(format!(
                                "{leaf} is there at two versions: {why}"
                            )));
                        }
                        known.insert(leaf.clone(), saved.nodes.len());
                        let source = save_source(&leaf.source, &home, &mut file)?;
                        SavedNode::Operand {
                            source,
                            dtype: term.dtype(),
                            shape: term.shape().into(),
                        }
                    }
                    Node::Constant(value) => SavedNode::Constant(value.clone()),
                    Node::Cast => SavedNode::Cast(term.dtype(), args[0]),
                    Node::Call(function) => SavedNode::Call(function.to_string(), args.into()),
                });
                Ok(saved.nodes.len() - 1)
            })
        };
        let fields = lazy.fields.iter().map(|(name, term)| Ok((name.clone(), add(term)?)));
        (saved.fields, saved.mask) =
            (fields.collect::<Result<_>>()?, lazy.mask.as_ref().map(add).transpose()?);
        let fragments = vec![file.finish(&[], Vec::new())?];
        let (kind, schema) = (KIND.into(), fragment::encode(&saved)?);
        site.publish(Content { kind, schema, fragments, ..Content::default() }).map(drop)
    }

    /// Opens a saved expression, on the newest versions of its arrays. They must still have the
    /// shapes and types that they had.
    pub fn open(location: impl Into<Location>) -> Result<Self> {
        let location = location.into();
        let snapshot = Snapshot::newest(&location)?;
        let place = Location::from(snapshot.path()).with_options(location.options());
        if snapshot.kind() != KIND {
            return Err(snapshot
                .damaged(format!("it is of the kind {}, not an expression", snapshot.kind())));
        }
        let Saved { nodes, fields, mask } = fragment::decode(&snapshot.content().schema)
            .map_err(|cause| snapshot.damaged(cause))?;
        let malformed = || snapshot.damaged("the expression is malformed");
        let mut terms: Vec<Term> = Vec::new();
        for node in nodes {
            let earlier = |id: Id| terms.get(id).cloned().ok_or_else(malformed);
            let term = match node {
                SavedNode::Operand { source, dtype, shape } => {
                    let source = open_source(source, dtype, &shape, (&snapshot, &place))?;
                    Operand { source, shape: shape.into() }.into_term()
                }
                SavedNode::Constant(value) => Term::constant(value),
                SavedNode::Cast(dtype, arg) => earlier(arg)?.cast(dtype),
                SavedNode::Call(name, args) => {
                    let args = args.into_iter().map(earlier).collect::<Result<Vec<_>>>()?;
                    name.parse().and_then(|function| Term::call(function, args))
                }
            };
            terms.push(term.map_err(|cause| snapshot.damaged(cause))?);
        }
        let expr =
            |id: Id| Ok(Self::of_term(Ok(terms.get(id).ok_or_else(malformed)?.clone()), None));
        let fields = fields.iter().map(|(name, id)| Ok((&**name, expr(*id)?)));
        let whole = Self::records(fields.collect::<Result<Vec<_>>>()?);
        let mask = mask.map(expr).transpose()?;
        whole
            .and_then(|whole| mask.map_or(Ok(whole.clone()), |mask| whole.filter(&mask)))
            .map_err(|_| malformed())
    }
}

fn is_other_version(a: &Operand, b: &Operand) -> bool {
    let (Source::Array(a, _), Source::Array(b, _)) = (&a.source, &b.source) else { return false };
    a.path() == b.path() && a.as_array().version() != b.as_array().version()
}

fn save_source(source: &Source, home: &Location, file: &mut FragmentWriter) -> Result<SavedSource> {
    Ok(match source {
        Source::Array(array, field) => {
            let path = array.path().ok_or_else(|| {
                Error::Invalid("an array in memory can't be named: store it on disk first".into())
            })?;
            let path = home.way_to(path);
            let field = array.fields().swap_remove(*field).0;
            SavedSource::Array { path: path.as_os_str().as_bytes().into(), field }
        }
        Source::Memory(column) => {
            SavedSource::Block(file.append(&Sealed::new(encode_column(column, &mut Codec::Auto)))?)
        }
        Source::Positions => SavedSource::Positions,
    })
}

fn open_source(
    source: SavedSource,
    dtype: DType,
    shape: &[usize],
    (home, place): (&Snapshot, &Location),
) -> Result<Source> {
    let (path, field) = match source {
        SavedSource::Array { path, field } => (PathBuf::from(OsStr::from_bytes(&path)), field),
        SavedSource::Positions => return Ok(Source::Positions),
        SavedSource::Block(extent) => {
            let fragment = home.content().fragments.first();
            let file = home.read(fragment.ok_or_else(|| home.damaged("it has no fragment"))?)?;
            let len = cells_of_shape(shape);
            let column =
                decode_column(&file, &file.read(&[extent])?[0], &dtype.into(), false, len)?;
            return Ok(Source::Memory(column.into()));
        }
    };
    let blame = |cause: String| {
        Error::format(home.path(), format!("its operand {} {cause}", path.display()))
    };
    let array = NdArray::open(place.beside(&path)).map_err(|error| match &error {
        Error::Io { cause, .. } if cause.kind() == ErrorKind::NotFound => {
            blame("is missing".into())
        }
        _ => blame(format!("can't be opened: {error}")),
    })?;
    let describe = |dtype, shape: &[usize]| format!("{dtype} of the shape {}", show_shape(shape));
    match array.fields().into_iter().enumerate().find(|(_, (name, _))| *name == field) {
        Some((number, (_, found))) if (found, array.shape()) == (dtype, shape) => {
            Ok(Source::Array(array, number))
        }
        Some((_, (_, found))) => {
            let (now, then) = (describe(found, array.shape()), describe(dtype, shape));
            Err(blame(format!("no longer fits: it is {now}, and was {then}")))
        }
        None => Err(blame(format!("no longer fits: it has no field {field:?}"))),
    }
}
