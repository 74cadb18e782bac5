//! Saying which parts can't be carried over, and how to do without them.

use super::{Address, Dataset, Part};
use crate::{Error, Result};

/// The address of a part, and why it can't be carried over.
pub(crate) type Fault = (Vec<String>, String);

impl Dataset {
    /// Fails, naming them all, if any parts are unsupported.
    pub fn check(&self) -> Result<()> {
        let faults = self.root.walk().into_iter().filter_map(|(address, part)| match part {
            Part::Unsupported(why) => Some((address, why.clone())),
            _ => None,
        });
        Self::refuse(faults.collect()).map_err(|cause| self.fault(cause))
    }

    /// Fails if there are any parts that can't be carried over, each with its reason.
    pub(crate) fn refuse(faults: Vec<Fault>) -> Result<(), String> {
        if faults.is_empty() {
            return Ok(());
        }
        let causes: Vec<_> = faults
            .iter()
            .map(|(address, why)| format!("{} can't be carried over: {why}", address.join("/")))
            .collect();
        let advice = how_to_exclude(faults.iter().map(|(address, _)| &address[..]));
        Err(format!("{}. {advice}", causes.join(". ")))
    }

    /// An error that blames its file, if it has just one.
    pub(super) fn fault(&self, cause: String) -> Error {
        match self.inputs() {
            [input] => Error::format(input, cause),
            _ => Error::Invalid(cause),
        }
    }

    /// What its errors start with.
    pub(super) fn prefix(&self) -> String {
        match self.inputs() {
            [input] => format!("{}: ", input.display()),
            _ => String::new(),
        }
    }
}

pub(super) fn how_to_exclude<'a>(addresses: impl Iterator<Item = &'a Address>) -> String {
    let parts: Vec<_> = addresses.map(|address| address.join("/")).collect();
    let flags: Vec<_> = parts.iter().map(|part| format!("--exclude {part:?}")).collect();
    format!("To leave that out, pass exclude={parts:?} or {}", flags.join(" "))
}
