//! Writing a dataset as anndata does.

use super::write_matrix;
use crate::dataset::{Dataset, Fault, Group, INDEX, Part, Series, Style, Type};
use crate::formats::tree::{Attribute, Output};
use crate::{Bool, Column, DType, Job, Kind, Result};

pub fn write(file: &impl Output, data: &Dataset, job: &Job) -> Result<()> {
    encode(file, ".", "anndata", "0.1.0")?;
    for (name, part) in &data.root().members {
        match part {
            Part::Group(raw) if name == "raw" => {
                members(&group(file, name, "raw", "0.1.0")?, raw, job)?
            }
            _ => write_part(file, name, part, job)?,
        }
    }
    let mut absent = ["layers", "obsm", "obsp", "uns", "varm", "varp"]
        .into_iter()
        .filter(|name| data.root().get(&[name]).is_none());
    absent.try_for_each(|name| group(file, name, "dict", "0.1.0").map(drop))
}

/// The parts whose names anndata would not read back, where `is_name` tells what a group's member
/// can be called. A slash makes a name into a path. That does no harm to a column, which is found
/// by the name that its frame lists.
pub fn unwritable_names(root: &Group, is_name: fn(&str) -> bool) -> Result<Vec<Fault>> {
    let is_path = |name: &str| name.split('/').all(is_name);
    let mut faults = Vec::new();
    for (address, part) in root.walk() {
        let Part::Group(Group { style, members }) = part else { continue };
        let index_name =
            if let Style::Frame { index_name } = style { index_name.as_deref() } else { None };
        for (name, member) in members {
            let stored = index_name.filter(|_| name == INDEX).unwrap_or(name);
            let mut parents = stored.match_indices('/').map(|(end, _)| &stored[..end]);
            let is_fine = match style {
                Style::Map => is_path(name) && !name.contains('/'),
                Style::Records => !name.is_empty() && !name.contains('\0'),
                Style::Frame { .. } if Some(name.as_str()) == index_name => {
                    member.equals(&members[INDEX], &Job::new())?
                }
                Style::Frame { .. } => {
                    is_path(stored)
                        && !parents.any(|p| members.contains_key(p) || Some(p) == index_name)
                }
            };
            if !is_fine {
                let why = match index_name == Some(name) {
                    true => "the index has the same name, and other values".into(),
                    false => format!("the format can't have the name {stored:?} there"),
                };
                faults.push((crate::dataset::below(&address, name), why));
            }
        }
    }
    Ok(faults)
}

pub(super) fn encode(
    parent: &impl Output,
    name: &str,
    encoding: &str,
    version: &str,
) -> Result<()> {
    parent.describe(
        name,
        &[
            ("encoding-type", Attribute::Text(encoding)),
            ("encoding-version", Attribute::Text(version)),
        ],
    )
}

pub(super) fn group<O: Output>(parent: &O, name: &str, encoding: &str, version: &str) -> Result<O> {
    let group = parent.group(name)?;
    encode(&group, ".", encoding, version).map(|()| group)
}

fn members(output: &impl Output, group: &Group, job: &Job) -> Result<()> {
    group.members.iter().try_for_each(|(name, part)| write_part(output, name, part, job))
}

fn write_part(parent: &impl Output, name: &str, part: &Part, job: &Job) -> Result<()> {
    match part {
        Part::Null | Part::Unsupported(_) => {
            parent.null(name).and_then(|()| encode(parent, name, "null", "0.1.0"))
        }
        Part::Array(series) => array(parent, name, series, job),
        Part::Matrix(matrix, form) => write_matrix::write(parent, name, matrix, *form, job),
        Part::Group(map @ Group { style: Style::Map, .. }) => {
            members(&group(parent, name, "dict", "0.1.0")?, map, job)
        }
        Part::Group(Group { style: Style::Records, members }) => {
            let fields =
                members.iter().filter_map(|(name, part)| Some((name.as_str(), part.series()?)));
            parent.records(name, &fields.collect::<Vec<_>>())?;
            encode(parent, name, "rec-array", "0.2.0")
        }
        Part::Group(Group { style: Style::Frame { index_name }, members }) => {
            let (frame, index) = (
                group(parent, name, "dataframe", "0.2.0")?,
                index_name.as_deref().unwrap_or(INDEX),
            );
            let columns: Vec<_> =
                members.keys().map(String::as_str).filter(|&name| name != INDEX).collect();
            write_part(&frame, index, &members[INDEX], job)?;
            columns
                .iter()
                .filter(|&&name| name != index)
                .try_for_each(|&name| write_part(&frame, name, &members[name], job))?;
            frame.describe(
                ".",
                &[("_index", Attribute::Text(index)), ("column-order", Attribute::Texts(columns))],
            )
        }
    }
}

fn array(parent: &impl Output, name: &str, series: &Series, job: &Job) -> Result<()> {
    let Type { kind, nullable, uses_na, .. } = series.ty().clone();
    if let Some(categories) = series.categories()? {
        let group = group(parent, name, "categorical", "0.2.0")?;
        group.describe(".", &[("ordered", Attribute::Flag(categories.ordered))])?;
        array(&group, "categories", &categories.values.clone().into(), job)?;
        // As narrow as pandas has them.
        let codes = Kind::from(match categories.values.len() {
            ..127 => DType::I8,
            127..32767 => DType::I16,
            _ => DType::I32,
        });
        return array(
            &group,
            "codes",
            &series.map(codes.clone().into(), move |c| c.conform("a code", &codes, false)),
            job,
        );
    }
    if nullable {
        let values = series.map(kind.clone().into(), |column| column.without_flags());
        let encoding = match kind.dtype() {
            // anndata has no nullable floats, and NaN says the same.
            Some(dtype) if dtype.is_float() => return array(parent, name, &values, job),
            Some(DType::Bool) => "nullable-boolean",
            Some(_) => "nullable-integer",
            None => "nullable-string-array",
        };
        let mask = series.map(Kind::from(DType::Bool).into(), |column| {
            Ok(Column::from(
                (0..column.len()).map(|i| Bool(column.is_blank(i).into())).collect::<Vec<_>>(),
            ))
        });
        let group = group(parent, name, encoding, "0.1.0")?;
        if kind == Kind::Text {
            group.describe(
                ".",
                &[("na-value", Attribute::Text(if uses_na { "NA" } else { "NaN" }))],
            )?;
        }
        return array(&group, "values", &values, job)
            .and_then(|()| array(&group, "mask", &mask, job));
    }
    parent.array(name, series, job)?;
    let encoding = match (kind.dtype(), series.shape()) {
        (Some(_), []) => "numeric-scalar",
        (Some(_), _) => "array",
        (None, []) => "string",
        (None, _) => "string-array",
    };
    encode(parent, name, encoding, "0.2.0")
}
