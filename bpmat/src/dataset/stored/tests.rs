//! Failures of storage at every call.

use ndarray::Array2;

use super::*;
use crate::dataset::{Group, JoinOptions, Sample, Series};
use crate::storage::faulty_store::{Fault, FaultyStore};
use crate::{Axis, Column, Matrix};

fn job() -> Job {
    Job::new().with_threads(1)
}

fn sample(genes: [&str; 2], value: i32) -> Dataset {
    let x = Matrix::try_from(Array2::from_elem([2, 2], value)).unwrap();
    Dataset::from_matrix(x.with_names(Axis::Col, genes.into_iter().collect()).unwrap()).unwrap()
}

fn append(stored: &mut StoredDataset, gene: &str, value: i32) -> Result<()> {
    let sample = Sample::from(sample(["shared", gene], value)).with_key(gene);
    stored.append(&[sample], &JoinOptions::default(), &job())
}

fn open(store: &Arc<FaultyStore>) -> StoredDataset {
    StoredDataset::new(Snapshot::open(store.clone(), &Version::Latest).unwrap(), None).unwrap()
}

fn contents(stored: &StoredDataset) -> (u64, Array2<i32>, Vec<String>, Vec<Vec<String>>) {
    let parts = stored.root().walk().into_iter().map(|(address, _)| address).collect();
    let x = stored.x().unwrap().to_ndarray(&job()).unwrap();
    (stored.version(), x, stored.var_names().to_vec().unwrap(), parts)
}

fn prepared() -> (Arc<FaultyStore>, StoredDataset) {
    let (store, first) = (Arc::new(FaultyStore::default()), sample(["shared", "a"], 1));
    let mut stored = StoredDataset::create_at(Site::of(store.clone()), &first, &job()).unwrap();
    stored.build_gene_index(None, &job()).unwrap();
    append(&mut stored, "b", 2).unwrap();
    (store, stored)
}

#[test]
fn a_failure_at_any_call_leaves_the_old_or_the_new_version() {
    let operations: [fn(&mut StoredDataset) -> Result<()>; 3] = [
        |stored| append(stored, "c", 3),
        |stored| stored.consolidate(&job()),
        |stored| {
            let uns = Group::default().with("note", Series::from(Column::from(vec![1])));
            stored.update(&Group::default().with("uns", uns), &["varm"], &job())
        },
    ];
    for operation in operations {
        let (_, mut stored) = prepared();
        let old = contents(&stored);
        operation(&mut stored).unwrap();
        let new = contents(&stored);

        for (takes_effect, is_crash) in [(false, false), (false, true), (true, false), (true, true)]
        {
            for after in 0.. {
                let ((store, mut stored), fault) =
                    (prepared(), Fault { after, takes_effect, is_crash });
                store.inject(fault);
                let is_acknowledged = operation(&mut stored).is_ok();
                let was_reached = store.restart();

                let found = contents(&open(&store));
                assert!(found == new || (found == old && !is_acknowledged), "{fault:?}: {found:?}");
                open(&store).snapshot().verify(&job()).unwrap();
                if !was_reached {
                    break;
                }
            }
        }
    }
}
