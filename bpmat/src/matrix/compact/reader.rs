//! A stored matrix as a source.

use std::sync::Arc;

use super::table::{Size, Stretch, Table};
use super::vector::{Checked, Decoder};
use super::{Layout, Ranking};
use crate::Result;

use crate::fragment::FragmentReader;
use crate::matrix::batch::Slots;
use crate::matrix::check_shape;
use crate::matrix::source::{Info, Run, Source, count_vectors};
use crate::matrix::subset::Subset;
use crate::runtime::prefetch;

pub(super) struct Reader {
    file: FragmentReader,
    table: Table,
    ranking: Option<Arc<Ranking>>,
    info: Info,
}

impl Reader {
    pub fn open(
        file: &FragmentReader,
        layout: &Layout,
        ranking: Option<Arc<Ranking>>,
    ) -> Result<Self> {
        check_shape(layout.shape).map_err(|cause| file.damaged(cause))?;
        if ranking.as_ref().is_some_and(|ranking| !ranking.serves(layout.shape[1])) {
            return Err(file.damaged("a matrix's ranking does not fit its shape"));
        }
        let info = Info {
            exact: true,
            is_remote: file.is_remote(),
            ..Info::new(layout.shape, layout.dtype)
        };
        Ok(Self { file: file.clone(), table: Table::open(file, layout)?, ranking, info })
    }

    fn decode(&self, runs: &[Run], subset: Option<&Subset>, mut out: Slots) -> Result<usize> {
        let stretches = self.table.stretches(runs)?;
        let stored = self.file.read_unchecked(stretches.iter().map(Stretch::bytes))?;

        let mut decoder = Decoder::new(self.info.minor, self.ranking.as_ref(), subset)?;
        let (mut vectors, mut entries) = (0, 0);
        for (i, Stretch { page, slots, origin }) in stretches.iter().enumerate() {
            stored.get(i + 1).inspect(|next| prefetch(next, 2 << 10));
            let mut bytes = &stored[i][..];
            for slot in slots.clone() {
                let sizes =
                    [Size::Bytes, Size::Entries].map(|s| page.sum(s, slot..slot + 1) as usize);
                let len = match Checked::new(bytes, origin + slot, sizes, out.dtype.size()) {
                    _ if sizes == [0, 0] => Some(0),
                    Some(vector) if sizes[1] > 0 => decoder.decode(vector, &mut out, entries)?,
                    _ => None,
                };
                let Some(len) = len else {
                    let at = page.start(Size::Bytes, slot);
                    return Err(self.file.damaged(format!("the vector at byte {at} is damaged")));
                };
                out.lens[vectors] = len as u32;
                (bytes, vectors, entries) = (&bytes[sizes[0]..], vectors + 1, entries + len);
            }
        }
        Ok(entries)
    }
}

impl Source for Reader {
    fn info(&self) -> Info {
        self.info
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        match self.table.entries(runs)? {
            entries
                if entries
                    <= (count_vectors(runs) as u64).saturating_mul(self.info.minor as u64) =>
            {
                Ok(entries)
            }
            _ => Err(self.file.damaged("a matrix's table has more entries than its shape allows")),
        }
    }

    fn will_read(&self, runs: &[Run], _: Option<&Subset>) -> Result<()> {
        self.file.will_read(self.table.stretches(runs)?.iter().map(Stretch::bytes));
        Ok(())
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        self.decode(runs, None, out)
    }

    fn read_subset(&self, runs: &[Run], subset: &Subset, out: Slots) -> Result<usize> {
        self.decode(runs, Some(subset), out)
    }
}
