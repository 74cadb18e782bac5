//! Giving each sample a key, and its cells a column that says it.

use std::collections::HashMap;

use super::{Base, Input, JoinOptions, Joined, KeyRule, Sample, Words, steps_of};
use crate::dataset::{Dataset, Group, INDEX, Part, Series};
use crate::{Error, Result};

const DEFAULT_LABEL: &str = "sample";
/// A column with more values than this is not one of samples.
const MAX_SAMPLES: usize = 1 << 17;

/// The inputs of a join, the base first, and the record of it unless it adds no label.
pub(super) fn label(
    base: Option<Base>,
    samples: &[Sample],
    options: &JoinOptions,
    words: Words,
) -> Result<(Vec<Input>, Option<Joined>)> {
    let earlier = base.and_then(|(base, _)| base.joined.as_deref());
    let or_earlier = |given: &Option<String>, field: fn(&Joined) -> Option<&String>| {
        given.as_ref().or(earlier.and_then(field)).cloned()
    };
    let mut joined = Joined {
        label: or_earlier(&options.label, |j| Some(&j.label))
            .unwrap_or_else(|| DEFAULT_LABEL.into()),
        on: or_earlier(&options.on, |j| j.on.as_ref()),
        index_unique: or_earlier(&options.index_unique, |j| j.index_unique.as_ref()),
        keys: Vec::new(),
        rule: earlier.map(|earlier| earlier.rule.clone()).unwrap_or_default(),
    };
    let label = Some(joined.label.clone()).filter(|_| !options.unlabelled);

    let paths: Vec<_> =
        samples.iter().map(|sample| sample.data.origin.as_deref().map(steps_of)).collect();
    let mut known: Vec<_> = paths.iter().flatten().map(Vec::as_slice).collect();
    // Only the end of the base's path is known, and a sample's that ends so is taken to be the same.
    let whole = |end| known.iter().copied().find(|path| path.ends_with(end)).unwrap_or(end);
    let base = base.map(|(data, origin)| (data, whole(origin)));
    known.extend(base.filter(|_| earlier.is_none()).map(|(_, origin)| origin));
    let is_apt = joined.rule != KeyRule::default()
        && known.iter().all(|path| joined.rule.key(path).is_some());
    let rule = if is_apt { joined.rule.clone() } else { KeyRule::learn(&known) };

    let mut inputs = Vec::new();
    if let Some((data, origin)) = base {
        let key = rule.key(origin).or_else(|| origin.last().cloned()).unwrap_or_default();
        let input = Labeller { label: label.as_deref(), index_unique: None, words }
            .apply(&data.clone().into(), key)?;
        inputs.push(Input { suffix: None, ..input });
    }
    let labeller =
        Labeller { label: label.as_deref(), index_unique: joined.index_unique.as_deref(), words };
    let before = inputs.first().map_or(0, |base| base.keys.len());
    for (position, (sample, path)) in (before..).zip(samples.iter().zip(&paths)) {
        let key = sample.key.clone().or_else(|| rule.key(path.as_ref()?));
        inputs.push(labeller.apply(sample, key.unwrap_or_else(|| position.to_string()))?);
    }

    let mut owners = HashMap::new();
    for (key, input) in
        inputs.iter().flat_map(|input| input.keys.iter().map(move |key| (key, input)))
    {
        if let Some(owner) = owners.insert(key, input) {
            return Err(Error::Invalid(format!(
                "the sample {key:?} of {} is already in {}. If it is another sample, give it its own \
                 key, or choose a label other than {:?}",
                input.name, owner.name, joined.label
            )));
        }
        joined.keys.push(key.clone());
    }
    if rule != KeyRule::default() {
        joined.rule = rule;
    }
    Ok((inputs, label.map(|_| joined)))
}

struct Labeller<'a> {
    label: Option<&'a str>,
    index_unique: Option<&'a str>,
    words: Words,
}

impl Labeller<'_> {
    fn apply(&self, sample: &Sample, key: String) -> Result<Input> {
        let (data, cells, frame) = (&sample.data, sample.data.shape()[0], self.words.frames[0]);
        let name = data
            .origin
            .as_ref()
            .map_or_else(|| format!("input {key:?}"), |path| path.display().to_string());
        let mut obs = data.get(&["obs"])?.group().cloned().unwrap_or_default();
        let (mut keys, mut columns) = (vec![key.clone()], sample.columns.clone());
        if let Some(label) = self.label {
            match own_keys(data, label)? {
                Some(own) if sample.key.is_none() || own == keys => keys = own,
                _ => columns.insert(0, (label.into(), key.clone())),
            }
        }
        for (column, value) in columns {
            if obs.members.insert(column.clone(), Series::constant(&value, cells).into()).is_some()
            {
                return Err(Error::Invalid(format!(
                    "{name} has its own {frame}/{column}, which {value:?} would replace. Choose another \
                     name for the new column, or leave the old one out with exclude= or --exclude"
                )));
            }
        }
        if let Some(Part::Array(index)) = obs.members.get_mut(INDEX) {
            let own = if let [only] = &keys[..] { only } else { &key };
            match self.index_unique {
                Some(separator) => *index = index.as_text(&format!("{separator}{own}")),
                None if index.ty().categorical => *index = index.as_text(""),
                None => {}
            }
        }
        Ok(Input {
            data: data.with_root(Group::clone(data.root()).with("obs", obs)),
            kept: [None, None, None],
            placements: [None, None, None],
            suffix: Some(if let [only] = &keys[..] { only.clone() } else { key }),
            keys,
            name,
        })
    }
}

/// The values of the label column, if the dataset has one.
fn own_keys(data: &Dataset, label: &str) -> Result<Option<Vec<String>>> {
    let Some(column) = data.root().get(&["obs", label]).and_then(Part::series) else {
        return Ok(None);
    };
    if let Some(joined) = data.joined.as_ref().filter(|joined| joined.label == label) {
        return Ok(Some(joined.keys.clone()));
    }
    let keys = column.distinct(MAX_SAMPLES + 1)?;
    match keys.len() > MAX_SAMPLES {
        true => Err(Error::Invalid(format!(
            "{}{label:?} has too many values to name samples; choose another label",
            data.prefix()
        ))),
        false => Ok(Some(keys)),
    }
}
