//! Which genes each cell's sample measured, in a joined dataset.

use super::Groups;
use crate::dataset::{Dataset, Group, INDEX, MEASURED, Part};
use crate::{Error, Job, Result};

pub(super) struct Coverage {
    samples: Groups,
    /// For each sample that lacks any genes, a flag for each gene.
    lacking: Vec<Option<Vec<bool>>>,
}

impl Coverage {
    /// `None` if the dataset has no such record.
    pub fn of(data: &Dataset, job: &Job) -> Result<Option<Self>> {
        let Some(frame) = data.root().get(&["varm", MEASURED]).and_then(Part::group) else {
            return Ok(None);
        };
        let samples = data.label_column().map_or_else(|| find_samples(data, frame), Groups::of)?;
        let lacking = |sample: &String| {
            let missing =
                || Error::Invalid(format!("varm/{MEASURED} doesn't have the sample {sample:?}"));
            let flags = frame.members.get(sample).and_then(Part::series).ok_or_else(missing)?;
            let lacking = Vec::from_iter(flags.read(job)?.to_f64().iter().map(|&flag| flag == 0.0));
            Ok(lacking.contains(&true).then_some(lacking))
        };
        let lacking = samples.names.iter().map(lacking).collect::<Result<_>>()?;
        Ok(Some(Self { samples, lacking }))
    }

    pub fn lacking(&self, cell: usize) -> Option<&[bool]> {
        self.lacking[self.samples.get(cell)?].as_deref()
    }

    /// From a count of the cells for each group and gene, takes those that didn't measure it.
    pub fn discount(&self, groups: &Groups, cells: &mut [u64]) {
        let mut shared = std::collections::HashMap::<_, u64>::new();
        for pair in
            (0..groups.codes.len()).filter_map(|cell| groups.get(cell).zip(self.samples.get(cell)))
        {
            *shared.entry(pair).or_default() += 1;
        }
        for ((group, sample), count) in shared {
            let Some(lacking) = &self.lacking[sample] else { continue };
            let pairs = cells[group * lacking.len()..].iter_mut().zip(lacking);
            pairs.filter(|(_, lacks)| **lacks).for_each(|(cells, _)| *cells -= count);
        }
    }
}

/// An exported dataset doesn't say which column has the samples that `frame` is of.
fn find_samples(data: &Dataset, frame: &Group) -> Result<Groups> {
    let columns = data.get(&["obs"])?.group().into_iter().flat_map(|obs| obs.members.values());
    let is_sample = |name: &String| name != INDEX && frame.members.contains_key(name);
    for column in columns.filter_map(Part::series).filter(|column| column.ty().categorical) {
        let found = Groups::of(column)?;
        if !found.names.is_empty() && found.names.iter().all(is_sample) {
            return Ok(found);
        }
    }
    Err(Error::Invalid(format!(
        "no column of obs names the samples of varm/{MEASURED}; \
         to count unmeasured genes as zeros, remove that"
    )))
}
