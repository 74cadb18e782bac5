//! Giving each sample a key, and its cells a column that says it.

use std::collections::HashMap;

use bytemuck::cast_slice;
use twox_hash::XxHash3_64;

use super::{Base, Input, JoinOptions, Joined, KeyRule, Sample, Words, steps_of};
use crate::dataset::{Dataset, Group, INDEX, Part, Series};
use crate::dtype::with_dtype;
use crate::{Error, Job, Result};

const DEFAULT_LABEL: &str = "sample";
/// A column with more values than this is not one of samples.
const MAX_SAMPLES: usize = 1 << 17;

/// The inputs of a join, the base first, and the record of it.
pub(super) fn label(
    base: Option<Base>,
    samples: &[Sample],
    options: &JoinOptions,
    words: Words,
) -> Result<(Vec<Input>, Joined)> {
    let earlier = base.and_then(|(base, _)| base.joined.as_deref());
    let or_earlier = |given: &Option<String>, field: fn(&Joined) -> Option<&String>| {
        given.as_ref().or(earlier.and_then(field)).cloned()
    };
    let mut joined = Joined {
        label: or_earlier(&options.label, |j| Some(&j.label))
            .unwrap_or_else(|| DEFAULT_LABEL.into()),
        on: or_earlier(&options.on, |j| j.on.as_ref()),
        index_unique: or_earlier(&options.index_unique, |j| j.index_unique.as_ref()),
        keys: None,
        rule: earlier.map(|earlier| earlier.rule.clone()).unwrap_or_default(),
    };
    let label = (!options.unlabelled).then(|| joined.label.clone());

    let paths: Vec<_> =
        samples.iter().map(|sample| sample.data.origin.as_deref().map(steps_of)).collect();
    let known: Vec<_> = paths.iter().flatten().map(Vec::as_slice).collect();
    // Only the end of the base's path is known. A sample's that ends so is taken to be the same.
    let whole = |end| known.iter().copied().find(|path| path.ends_with(end)).unwrap_or(end);
    let base = base.map(|(data, origin)| (data, whole(origin)));
    let unlabelled = base.filter(|(data, _)| data.root().get(&["obs", &joined.label]).is_none());
    let rule = joined.rule.or_learn(&[known, unlabelled.iter().map(|b| b.1).collect()].concat());

    let mut inputs = Vec::new();
    if let Some((data, origin)) = base {
        let key = rule.key(origin).or_else(|| origin.last().cloned()).unwrap_or_default();
        let input = Labeller { label: label.as_deref(), index_unique: None, words }
            .apply(&data.clone().into(), key)?;
        inputs.push(Input { is_base: true, ..input });
    }
    let labeller =
        Labeller { label: label.as_deref(), index_unique: joined.index_unique.as_deref(), words };
    for (position, (sample, path)) in samples.iter().zip(&paths).enumerate() {
        // A sheet may name its samples in a column that is called as the label is.
        let mut sample = sample.clone();
        if let Some(at) = sample
            .columns
            .iter()
            .position(|(name, _)| sample.key.is_none() && Some(name) == label.as_ref())
        {
            sample.key = Some(sample.columns.remove(at).1);
        }
        let key = match sample.key.clone().or_else(|| rule.key(path.as_ref()?)) {
            Some(key) => key,
            // An append that is tried again must come to the same key, so as to be refused.
            None if base.is_some() => format!("{:08x}", digest(&sample.data)? as u32),
            None => position.to_string(),
        };
        inputs.push(labeller.apply(&sample, key)?);
    }

    refuse_repeated_keys(&inputs, samples, &joined.label)?;
    joined.keys = label.map(|_| inputs.iter().flat_map(|input| input.keys.clone()).collect());
    if rule != KeyRule::default() {
        joined.rule = rule;
    }
    Ok((inputs, joined))
}

fn refuse_repeated_keys(inputs: &[Input], samples: &[Sample], label: &str) -> Result<()> {
    let mut owners = HashMap::new();
    let mut keys = inputs.iter().flat_map(|input| input.keys.iter().map(move |key| (key, input)));
    let repeat = keys.find_map(|(key, new)| Some((key, &new.name, owners.insert(key, &new.name)?)));
    let Some((key, new, old)) = repeat else { return Ok(()) };
    let advice = match samples.iter().any(|s| s.data.root().get(&["obs", label]).is_some()) {
        true => {
            "Inputs that have the label column keep their own values; choose another with label= \
             or --label"
        }
        false => "If it is another sample, give it its own key",
    };
    Err(Error::Invalid(format!("the sample {key:?} of {new} is already in {old}. {advice}")))
}

/// A hash of the names of the cells, and of the values of the first few.
fn digest(data: &Dataset) -> Result<u64> {
    let names = data.obs_names().digest()?;
    let Some(x) = data.x() else { return Ok(names) };
    let first = x.select(..data.shape()[0].min(16), ..)?;
    with_dtype!(x.dtype(), T => {
        let entries = first.read::<T>(&Job::new())?;
        let lists = [cast_slice(&entries.indices), cast_slice(&entries.values)];
        Ok(lists.into_iter().fold(names, XxHash3_64::oneshot_with_seed))
    })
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
                    "{name} has its own {frame}/{column}, which {value:?} would replace. Choose \
                     another name, as with label= or --label, or leave the old one out with \
                     exclude= or --exclude"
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
            suffix: if let [only] = &keys[..] { only.clone() } else { key },
            is_base: false,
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
    if let Some(Joined { keys: Some(keys), .. }) =
        data.joined.as_deref().filter(|joined| joined.label == label)
    {
        return Ok(Some(keys.clone()));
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
