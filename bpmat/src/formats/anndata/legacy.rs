//! What early writers kept otherwise, put where it is now.

use crate::dataset::{Address, Categories, Dim, Group, INDEX, Part, Series, Style, axes};
use crate::formats::tree::Node;
use crate::{DType, Kind, Result};

/// Records are frames, or groups of embeddings, where those belong, and only records elsewhere.
pub(super) fn records(node: &impl Node, fields: &[String], address: &Address) -> Result<Group> {
    if node.shape()?.len() != 1 {
        return Err(node.damaged("it holds records, but is not a list"));
    }
    let field = |name: &String| Ok((name.clone(), node.series(Some(name))?.into()));
    let mut group =
        Group { style: Style::Records, members: fields.iter().map(field).collect::<Result<_>>()? };
    match axes(address)[0] {
        Some(dim) if dim.embeddings() == address => group.style = Style::Map,
        Some(dim) if dim.frame() == address => {
            if let Some((name, index)) = group.members.shift_remove_index(0) {
                group.members.shift_insert(0, INDEX.into(), index);
                group.style = Style::Frame { index_name: Some(name).filter(|name| name != INDEX) };
            }
        }
        _ => {}
    }
    Ok(group)
}

/// The categories of a column `x` were `uns/x_categories`. `obs` and `var` shared those, so they
/// belong to each frame whose codes they fit.
pub(super) fn take_categories(root: &mut Group) -> Result<()> {
    let uns = root.get(&["uns"]).and_then(Part::group).cloned().unwrap_or_default();
    for (key, part) in &uns.members {
        let (Some(name), Some(list)) = (key.strip_suffix("_categories"), part.series()) else {
            continue;
        };
        for frame in [Dim::Obs, Dim::Var].map(Dim::frame) {
            let Some(Part::Array(codes)) =
                root.group_mut(frame).and_then(|frame| frame.members.get_mut(name))
            else {
                continue;
            };
            if let Some(categorical) = with_categories(codes, list)? {
                *codes = categorical;
                root.group_mut(&["uns"]).map(|uns| uns.members.shift_remove(key));
            }
        }
    }
    Ok(())
}

fn with_categories(codes: &Series, list: &Series) -> Result<Option<Series>> {
    if !codes.ty().kind.dtype().is_some_and(DType::is_integer) || codes.shape().len() != 1 {
        return Ok(None);
    }
    let values = list.read_all()?;
    for rows in codes.steps(1) {
        let some = codes.read_rows(rows)?.conform("a code", &DType::I64.into(), false)?;
        if some.typed::<i64>().iter().any(|code| !(-1..values.len() as i64).contains(code)) {
            return Ok(None);
        }
    }
    codes.with_categories(Categories { values, ordered: false }).map(Some)
}

/// Early anndataR left out `ordered`, and wrote R's own codes, which count from 1 and have the
/// least integer for a gap. So without that attribute, the codes must show which kind they are.
pub(super) fn codes_from_zero(node: &impl Node, count: usize) -> Result<Series> {
    const GAP: i64 = i32::MIN as i64;
    let (codes, wide) = (node.series(None)?, Kind::from(DType::I64));
    let codes = codes.conform(&wide.clone().into(), node.name())?;
    let (mut is_from_zero, mut is_from_one) = (codes.rows() == 0, false);
    for rows in codes.steps(1) {
        for &code in codes.read_rows(rows)?.typed::<i64>() {
            is_from_zero |= matches!(code, -1 | 0);
            is_from_one |= code == GAP || code == count as i64;
        }
    }
    match (is_from_zero, is_from_one) {
        (true, _) => Ok(codes),
        (false, true) => Ok(codes.map(wide.into(), |codes| {
            let shifted = |&code: &i64| if code == GAP { -1 } else { code.saturating_sub(1) };
            Ok(codes.typed().iter().map(shifted).collect::<Vec<_>>().into())
        })),
        (false, false) => {
            Err(node.damaged("with no attribute ordered, they may count from 0 or 1"))
        }
    }
}

/// The graphs of neighbours were in `uns`, where slicing cells would leave them behind.
pub(super) fn move_graphs(root: &mut Group) {
    let cells = root.get(&["obs", INDEX]).and_then(Part::series).map_or(0, Series::rows);
    for name in ["distances", "connectivities"] {
        let is_graph = root
            .get(&["uns", "neighbors", name])
            .and_then(Part::matrix)
            .is_some_and(|m| m.shape() == [cells; 2]);
        if is_graph
            && root.get(&["obsp", name]).is_none()
            && let Part::Group(mut obsp) =
                root.members.get("obsp").cloned().unwrap_or(Group::default().into())
            && let Some(graph) =
                root.group_mut(&["uns", "neighbors"]).and_then(|all| all.members.shift_remove(name))
        {
            obsp.members.insert(name.into(), graph);
            root.members.insert("obsp".into(), obsp.into());
        }
    }
}
