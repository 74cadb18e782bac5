//! A store in memory that fails on cue, and loses what was not synced when it crashes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::SystemTime;

use super::store::{Listed, Store};
use super::{Appender, Blob};
use crate::runtime::lock;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    /// The number of calls that succeed first.
    pub after: usize,
    /// The failing call does its work, and only its reply is lost.
    pub takes_effect: bool,
    /// All later calls fail too.
    pub is_crash: bool,
}

#[derive(Default)]
pub struct FaultyStore(Mutex<State>);

#[derive(Default)]
struct State {
    seen: BTreeMap<String, Vec<u8>>,
    durable: BTreeMap<String, Vec<u8>>,
    fault: Option<Fault>,
    calls: usize,
}

impl FaultyStore {
    pub fn inject(&self, fault: Fault) {
        let mut state = lock(&self.0);
        (state.fault, state.calls) = (Some(fault), 0);
    }

    /// Cuts the power and starts again. Tells whether the fault had been reached.
    pub fn restart(&self) -> bool {
        let mut state = lock(&self.0);
        state.seen = state.durable.clone();
        state.fault.take().is_some_and(|fault| state.calls > fault.after)
    }

    fn call<T>(&self, effect: impl FnOnce(&mut State) -> T) -> Result<T> {
        let mut state = lock(&self.0);
        let number = state.calls;
        state.calls += 1;
        match state.fault {
            Some(fault) if number == fault.after || (fault.is_crash && number > fault.after) => {
                (number == fault.after && fault.takes_effect).then(|| effect(&mut state));
                Err(Error::Io {
                    path: self.root().into(),
                    cause: std::io::Error::other("injected"),
                })
            }
            _ => Ok(effect(&mut state)),
        }
    }
}

impl Store for FaultyStore {
    fn root(&self) -> &Path {
        "faulty".as_ref()
    }

    fn get(&self, name: &str) -> Result<Option<Blob>> {
        self.call(|state| Some(Blob::in_memory(name.as_ref(), state.seen.get(name)?.clone())))
    }

    fn create(&self, name: &str) -> Result<Box<dyn Appender + '_>> {
        self.call(|state| state.seen.insert(name.into(), Vec::new()))?;
        Ok(Box::new((self, name.to_owned())))
    }

    fn sync(&self, name: &str) -> Result<()> {
        self.call(|state| {
            state.durable.extend(state.seen.get(name).map(|bytes| (name.into(), bytes.clone())))
        })
    }

    fn put(&self, name: &str, bytes: &[u8], replace: bool) -> Result<bool> {
        self.call(|state| {
            let is_free = replace || !state.seen.contains_key(name);
            for objects in [&mut state.seen, &mut state.durable].into_iter().filter(|_| is_free) {
                objects.insert(name.into(), bytes.into());
            }
            is_free
        })
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        self.call(|state| _ = state.seen.insert(to.into(), state.seen[from].clone()))
    }

    fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        let describe = |(name, bytes): (&String, &Vec<u8>)| {
            let name = name.strip_prefix(folder)?.strip_prefix('/')?.into();
            Some(Listed { name, bytes: bytes.len() as u64, modified: SystemTime::UNIX_EPOCH })
        };
        self.call(|state| state.seen.iter().filter_map(describe).collect())
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.call(|state| _ = (state.seen.remove(name), state.durable.remove(name)))
    }
}

impl Appender for (&FaultyStore, String) {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.call(|state| state.seen.entry(self.1.clone()).or_default().extend(bytes))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.0.call(|_| ())
    }
}
