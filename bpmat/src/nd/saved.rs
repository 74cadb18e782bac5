//! An expression in a store of its own. The order of the fields here is part of the format.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::blocks::cells_of_shape;
use super::operand::{Operand, Source};
use super::{Expr, NdArray, Options, Term};
use crate::codec::tile::Codec;
use crate::column::block::{decode_column, encode_column};
use crate::error::At;
use crate::expr::{Node, show_shape};
use crate::fragment::{self, Content, Extent, FragmentWriter, Sealed, Snapshot};
use crate::storage::{Staging, Store};
use crate::{DType, Error, Result, Scalar};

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
    /// The path is from the folder that the expression is in.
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
    pub fn save(&self, path: impl AsRef<Path>, overwrite: bool) -> Result<()> {
        let (lazy, staging) = (self.lazy()?, Staging::begin(path.as_ref())?);
        let folder = staging.parent().canonicalize().at(staging.parent())?;
        let create = |store: Arc<dyn Store>| {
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
                            let source = save_source(&leaf.source, &folder, &mut file)?;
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
            Snapshot::create(store, Content { kind, schema, fragments, ..Content::default() }, true)
        };
        let refusal = Options { overwrite, ..Options::default() }.refusal();
        Snapshot::place(staging, KIND, refusal, create).map(drop)
    }

    /// Opens a saved expression, on the newest versions of its arrays. They must still have the
    /// shapes and types that they had.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let snapshot = Snapshot::newest(path)?;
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
                    let source = open_source(source, dtype, &shape, &snapshot)?;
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

fn save_source(source: &Source, folder: &Path, file: &mut FragmentWriter) -> Result<SavedSource> {
    Ok(match source {
        Source::Array(array, field) => {
            let path = array.path().ok_or_else(|| {
                Error::Invalid("an array in memory can't be named: store it on disk first".into())
            })?;
            let path = pathdiff::diff_paths(path, folder).unwrap_or(path.into());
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
    home: &Snapshot,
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
    let full = home.path().parent().unwrap_or(home.path()).join(&path);
    let array = NdArray::open(&full).map_err(|error| match full.exists() {
        true => blame(format!("can't be opened: {error}")),
        false => blame("is missing".into()),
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
