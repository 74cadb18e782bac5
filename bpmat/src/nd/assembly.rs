//! An array that many processes write, each some boxes of it, and one commit publishes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::create::{attrs, conform, stored_area};
use super::{NdArray, Options, blocks};
use crate::array::{BoxWriter, Schema};
use crate::fragment::{self, Fragment, Site};
use crate::storage::open_store;
use crate::{Column, DType, Error, Job, Location, Result};

/// A new array, while its boxes are being written. Dropping it leaves what was there.
pub struct Assembly {
    site: Site,
    plan: Plan,
}

#[derive(Serialize, Deserialize)]
struct Plan {
    schema: Schema,
    shape: Vec<usize>,
    fields: Vec<(String, DType)>,
}

impl Assembly {
    /// Claims the place that `options` names, which every process must be able to reach.
    pub fn begin(shape: &[usize], fields: &[(String, DType)], options: &Options) -> Result<Self> {
        if options.location.is_none() {
            return Err(Error::Invalid("other processes can't write an array in memory".into()));
        }
        let schema = options.schema(shape, attrs(fields))?;
        Ok(Self {
            site: options.site()?,
            plan: Plan { schema, shape: shape.into(), fields: fields.into() },
        })
    }

    /// What each process needs for [`Assembly::write`].
    pub fn orders(&self) -> Result<(Location, Vec<u8>)> {
        Ok((self.site.store().location(), fragment::encode(&self.plan)?))
    }

    /// Stores a box, with a row-major column for each field, and returns a receipt for it. Without
    /// that nobody will see it, so a box may be written any number of times.
    pub fn write(
        (location, plan): (&Location, &[u8]),
        area: &[Range<usize>],
        columns: Vec<Column>,
        job: &Job,
    ) -> Result<Vec<u8>> {
        let Plan { schema, shape, fields } = fragment::decode(plan).map_err(Error::Invalid)?;
        if area.len() != shape.len() || area.iter().zip(&shape).any(|(own, &len)| own.end > len) {
            return Err(Error::Invalid(format!("the box {area:?} is outside the shape {shape:?}")));
        }
        let (area, store) = (stored_area(area.into()), open_store(location)?);
        let columns = conform(columns, &fields, blocks::cells(&area))?;
        fragment::encode(&BoxWriter::run(&*store, &schema, |writer| match blocks::cells(&area) {
            0 => Ok(()),
            _ => writer.write(&area, &columns, job),
        })?)
    }

    /// Publishes the boxes of `receipts`, all or none.
    pub fn commit(self, receipts: &[impl AsRef<[u8]>]) -> Result<NdArray> {
        let lists = receipts.iter().map(|one| fragment::decode::<Vec<Fragment>>(one.as_ref()));
        let fragments = lists.collect::<Result<Vec<_>, _>>().map_err(Error::Invalid)?.concat();
        self.site.check(&fragments)?;
        NdArray::publish(self.site, &self.plan.schema, &self.plan.shape, fragments, true)
    }
}
