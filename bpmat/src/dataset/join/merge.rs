//! What lies along the genes, or along no axis: merged where samples agree, and else kept for each.

use indexmap::{IndexMap, IndexSet};

use super::{Input, Plan, graft, is_along_cells, nest, tops};
use crate::dataset::{
    Address, Dim, Group, INDEX, MEASURED, Part, Series, Style, axes, below, how_to_exclude, spread,
};
use crate::matrix::{Picks, Placement};
use crate::{Bool, Column, Error, Job, Result};

/// What one input has at an address.
type Share<'a, T = Part> = (&'a Input, &'a T);

impl Plan {
    /// With `only_news`, it leaves out what the base alone has a say in.
    pub fn merge(&self, only_news: bool, job: &Job) -> Result<Group> {
        let mut shares = IndexMap::<_, Vec<Share<Group>>>::new();
        for input in &self.inputs {
            for (address, part) in
                tops(input.data.root()).filter(|(address, _)| !is_along_cells(address))
            {
                shares.entry(address).or_default().extend(part.group().map(|group| (input, group)));
            }
        }
        let (merger, mut root) = (Merger { only_news, job }, Group::default());
        for (address, shares) in &shares {
            graft(&mut root, nest(address, merger.groups(address, shares)?.into()));
        }
        for (dim, genes) in Dim::GENES.into_iter().zip(&self.genes) {
            let (Some(genes), Some(frame)) = (genes, root.group_mut(dim.frame())) else { continue };
            frame.members.shift_insert(0, INDEX.into(), genes.index.clone().into());
            for input in self.inputs.iter().filter(|input| genes.is_disputed && !input.is_base) {
                let address = address_of(dim.frame(), INDEX);
                if let Some(own) = input.data.root().get(&address) {
                    let name = format!("{}_names-{}", self.words.frames[1], input.suffix);
                    frame.members.insert(name, spread(own, &address, input.placements(&address))?);
                }
            }
            graft(&mut root, self.measured(dim)?);
        }
        Ok(root)
    }

    /// Once some sample has lacked a gene, columns for the inputs that have no such record yet.
    fn measured(&self, dim: Dim) -> Result<Group> {
        let address = address_of(dim.embeddings(), MEASURED);
        let placements =
            || self.inputs.iter().filter_map(|input| Some((input, input.placements(&address)[0]?)));
        let own = |input: &Input| input.data.root().get(&address).cloned();
        let has_gaps = placements().any(|(_, placement)| placement.targets.len() < placement.len);
        if !has_gaps && !self.inputs.iter().filter_map(own).any(|own| own.group().is_some()) {
            return Ok(Group::default());
        }
        let mut frame = Group { style: Style::Frame { index_name: None }, ..Group::default() };
        for (input, placement) in placements() {
            match own(input) {
                None => {}
                Some(Part::Group(_)) => continue,
                Some(_) => {
                    let (name, advice) = (&input.name, how_to_exclude([&address[..]].into_iter()));
                    return Err(Error::Invalid(format!(
                        "{name}: a join needs varm/{MEASURED} for itself. {advice}"
                    )));
                }
            }
            let all = Series::from(Column::from(vec![Bool(1); placement.targets.len()]))
                .spread(placement);
            let keys = input.keys.iter().filter(|key| *key != INDEX);
            frame.members.extend(keys.map(|key| (key.clone(), all.clone().into())));
        }
        Ok(nest(&address, frame.into()))
    }
}

fn address_of(parent: &[&str], name: &str) -> Vec<String> {
    parent.iter().chain([&name]).map(|&name| name.into()).collect()
}

struct Merger<'a> {
    only_news: bool,
    job: &'a Job,
}

impl Merger<'_> {
    fn is_news(&self, input: &Input) -> bool {
        !self.only_news || !input.is_base
    }

    fn groups(&self, own: &Address, groups: &[Share<Group>]) -> Result<Group> {
        let style = groups.first().map(|(_, group)| group.style.clone()).unwrap_or_default();
        let mut merged = Group { style, ..Group::default() };
        let is_frame = merged.is_frame();
        let news = groups
            .iter()
            .filter(|(input, _)| self.is_news(input))
            .flat_map(|(_, group)| group.members.keys());
        for name in news.filter(|name| !is_frame || *name != INDEX).collect::<IndexSet<_>>() {
            let address = below(own, name);
            let shares: Vec<_> = groups
                .iter()
                .filter_map(|(input, group)| Some((*input, group.members.get(name)?)))
                .collect();
            // Samples of an earlier join disagreed on it, so no one sample's is the common one.
            let is_disputed = groups.iter().any(|(input, group)| {
                input.keys.iter().any(|key| group.members.contains_key(&format!("{name}-{key}")))
            });
            if !is_disputed && let Some(common) = self.common(&address, &shares)? {
                merged.members.insert(name.clone(), common);
                continue;
            }
            for (input, part) in shares.into_iter().filter(|(input, _)| self.is_news(input)) {
                let is_taken = |name: &String| {
                    merged.members.contains_key(name)
                        || groups.iter().any(|(_, g)| g.members.contains_key(name))
                };
                let mut name =
                    if input.is_base { name.clone() } else { format!("{name}-{}", input.suffix) };
                while !input.is_base && is_taken(&name) {
                    name.push('_');
                }
                merged.members.insert(name, spread(part, &address, input.placements(&address))?);
            }
        }
        Ok(merged)
    }

    /// The one part that says all that the shares do, if they agree.
    fn common(&self, address: &Address, shares: &[Share]) -> Result<Option<Part>> {
        let ((owner, first), is_along_genes) = (shares[0], axes(address)[0].is_some());
        let is_open = |group: &&Group| {
            if is_along_genes { group.is_frame() } else { group.style == Style::Map }
        };
        let groups =
            shares.iter().map(|&(input, part)| Some((input, part.group().filter(is_open)?)));
        if let Some(groups) = groups.collect::<Option<Vec<_>>>() {
            return Ok(Some(self.groups(address, &groups)?.into()));
        }
        let arrays = shares
            .iter()
            .map(|&(input, part)| Some((part.series()?, input.placements(address)[0]?)));
        if let Some(arrays) = arrays.collect::<Option<Vec<_>>>() {
            let Some((series, placement)) = overlay(&arrays, &address.join("/"))? else {
                return Ok(None);
            };
            return spread(&series.into(), address, [Some(&placement), None]).map(Some);
        }
        let first = spread(first, address, owner.placements(address))?;
        for (input, part) in &shares[1..] {
            if !first.equals(&spread(part, address, input.placements(address))?, self.job)? {
                return Ok(None);
            }
        }
        Ok(Some(first))
    }
}

/// The rows of all the arrays and where they go, unless two have different values for one place.
fn overlay(arrays: &[(&Series, &Placement)], name: &str) -> Result<Option<(Series, Placement)>> {
    let places = |placement: &Placement| placement.targets.positions().collect::<Vec<_>>();
    let (mut merged, len) = (arrays[0].0.clone(), arrays[0].1.len);
    let mut targets: Vec<_> = places(arrays[0].1).into_iter().map(|target| target as u32).collect();
    let mut row_at = vec![None; len];
    targets.iter().enumerate().for_each(|(row, &target)| row_at[target as usize] = Some(row));

    for (&(last, last_placement), &(next, placement)) in arrays.iter().zip(&arrays[1..]) {
        // Samples from one reference all say the same.
        if placement.targets == last_placement.targets && next.equals(last)? {
            continue;
        }
        let Some(ty) =
            merged.ty().union(next.ty()).filter(|_| merged.shape()[1..] == next.shape()[1..])
        else {
            return Ok(None);
        };
        let both =
            Series::chain(vec![merged.conform(&ty, name)?, next.conform(&ty, name)?]).load()?;
        let (column, width) = (both.read_all()?, both.width());
        let values = |row: usize| row * width..(row + 1) * width;
        let is_blank = |i| column.is_blank(i) || (ty.categorical && column.typed::<i32>()[i] < 0);
        let mut rows: Vec<_> = (0..merged.rows() as u32).collect();
        for (new, target) in (merged.rows()..).zip(places(placement)) {
            match row_at[target] {
                None => {
                    row_at[target] = Some(rows.len());
                    rows.push(new as u32);
                    targets.push(target as u32);
                }
                Some(_) if values(new).all(is_blank) => {}
                Some(old) if values(old).all(is_blank) => rows[old] = new as u32,
                Some(old)
                    if values(old)
                        .zip(values(new))
                        .all(|(a, b)| column.value_bytes(a) == column.value_bytes(b)) => {}
                Some(_) => return Ok(None),
            }
        }
        let has_gaps = rows.iter().any(|&row| values(row as usize).any(is_blank));
        let nullable = ty.nullable && (has_gaps || (merged.ty().nullable && next.ty().nullable));
        merged = both
            .pick(&Picks::list(rows))
            .conform(&crate::dataset::Type { nullable, ..ty }, name)?;
    }
    Ok(Some((merged, Placement { targets: Picks::list(targets), len })))
}
