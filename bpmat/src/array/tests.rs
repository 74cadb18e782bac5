//! Failures of storage at every call, and races that only the inside can stage.

use super::*;
use crate::storage::faulty_store::{Fault, FaultyStore};
use crate::{DType, Error};

fn job() -> Job {
    Job::new().with_threads(1)
}

fn open(store: &Arc<FaultyStore>) -> Result<Array> {
    Array::new(Snapshot::open(store.clone(), &Version::Latest)?)
}

fn stage<'a>(array: &'a mut Array, at: i32, value: i32) -> Result<Transaction<'a>> {
    let mut changes = array.transaction();
    changes.write_sparse(vec![vec![at, at + 1].into(), vec![value; 2].into()], &job())?;
    changes.set_metadata("last", Some(Metadata::One(value.into())))?;
    Ok(changes)
}

fn contents(array: &Array) -> (Vec<i32>, Option<Metadata>) {
    let cells = array.read(&Query::default(), &job()).unwrap();
    (cells.view("v").unwrap().iter().copied().collect(), array.metadata().unwrap().remove("last"))
}

/// Four versions, of which the first write has been superseded by a consolidation.
fn prepared() -> (Arc<FaultyStore>, Array) {
    let schema =
        Schema::sparse(vec![Dim::new("x", DType::I32, 0, 9)], vec![Attr::new("v", DType::I32)]);
    let store = Arc::new(FaultyStore::default());
    let mut array = Array::create_in(store.clone(), &schema, false).unwrap();
    stage(&mut array, 0, 1).unwrap().commit().unwrap();
    stage(&mut array, 1, 2).unwrap().commit().unwrap();
    array.consolidate(&job()).unwrap();
    stage(&mut array, 2, 3).unwrap().commit().unwrap();
    (store, array)
}

#[test]
fn a_failure_at_any_call_leaves_the_old_or_the_new_version() {
    let operations: [fn(&mut Array) -> Result<()>; 4] = [
        |array| stage(array, 3, 4)?.commit(),
        |array| array.consolidate(&job()),
        |array| array.vacuum(Duration::ZERO, &job()).map(drop),
        |array| array.tag("kept"),
    ];
    for operation in operations {
        let (store, mut array) = prepared();
        let old = (array.version(), contents(&array));
        operation(&mut array).unwrap();
        let new = (old.0 + 1, contents(&open(&store).unwrap()));

        for (takes_effect, is_crash) in [(false, false), (false, true), (true, false), (true, true)]
        {
            for after in 0.. {
                let ((store, mut array), fault) =
                    (prepared(), Fault { after, takes_effect, is_crash });
                store.inject(fault);
                let is_acknowledged = operation(&mut array).is_ok();
                let was_reached = store.restart();

                let mut reopened = open(&store).unwrap();
                let found = (reopened.version(), contents(&reopened));
                assert!(found == new || (found == old && !is_acknowledged), "{fault:?}: {found:?}");
                reopened.verify(&job()).unwrap();
                reopened.consolidate(&job()).unwrap();
                reopened.vacuum(Duration::ZERO, &job()).unwrap();
                assert_eq!(contents(&open(&store).unwrap()), found.1);
                let is_tagged =
                    reopened.history().unwrap().iter().any(|commit| !commit.tags.is_empty());
                assert_eq!(
                    store.list("fragments").unwrap().len(),
                    if is_tagged { 3 } else { 1 },
                    "{fault:?}"
                );
                if !was_reached {
                    break;
                }
            }
        }
    }
}

#[test]
fn a_commit_whose_reply_is_lost_is_acknowledged_once() {
    for after in 0..40 {
        let (store, mut array) = prepared();
        let changes = stage(&mut array, 3, 4).unwrap();
        store.inject(Fault { after, takes_effect: true, is_crash: false });
        let is_acknowledged = changes.commit().is_ok();
        store.restart();
        assert_eq!(open(&store).unwrap().version(), 4 + u64::from(is_acknowledged));
    }
}

#[test]
fn a_write_whose_files_are_doomed_or_gone_does_not_commit() {
    for after in 0..60 {
        let (store, mut array) = prepared();
        let (other, before) = (array.clone(), contents(&array));
        let changes = stage(&mut array, 3, 4).unwrap();
        store.inject(Fault { after, takes_effect: false, is_crash: true });
        _ = other.vacuum(Duration::ZERO, &job());
        store.restart();
        let has_vacuumed = open(&store).unwrap().version() > other.version();
        match changes.commit() {
            Err(Error::Conflict { .. }) => {
                assert!(has_vacuumed && contents(&open(&store).unwrap()) == before)
            }
            result => assert!(result.is_ok() && !has_vacuumed),
        }
    }
}

#[test]
fn consolidation_keeps_later_writes_on_top_and_yields_to_another() {
    let (store, mut writer) = prepared();
    let (mut first, mut second) = (writer.clone(), writer.clone());
    stage(&mut writer, 0, 9).unwrap().commit().unwrap();
    first.consolidate(&job()).unwrap();
    assert!(matches!(second.consolidate(&job()), Err(Error::Conflict { .. })));
    assert_eq!(contents(&open(&store).unwrap()).0, [9, 9, 3, 3]);
}
