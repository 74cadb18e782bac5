//! What a lazy matrix's zeros have turned into.

use crate::expr::{Program, Term};
use crate::matrix::{Along, Input, Vector};
use crate::{Column, DType, Result};

/// The values where a matrix has no entry.
#[derive(Clone)]
pub(super) struct Gaps(pub Along, pub Vector);

impl Gaps {
    /// One value for all, if they are alike.
    pub fn new(along: Along, values: Column) -> Result<Self> {
        let differs = |i| values.key(i) != values.key(0);
        Ok(match values.len() {
            0 => Self::zero(values.dtype())?,
            len if (1..len).any(differs) => Self(along, Vector(values.into())),
            _ => Self(Along::Neither, Vector(values.slice(0..1)?.into())),
        })
    }

    pub fn zero(dtype: DType) -> Result<Self> {
        let zero = Column::from(vec![0u8]).conform("zero", &dtype.into(), false)?;
        Ok(Self(Along::Neither, Vector(zero.into())))
    }

    pub fn to_f64(&self) -> Vec<f64> {
        self.1.0.to_f64()
    }

    pub fn is_zero(&self) -> bool {
        self.0 == Along::Neither && self.to_f64() == [0.0]
    }

    pub fn term(&self) -> Result<Term<Input>> {
        Term::leaf(Input::Vector(self.0, self.1.clone()), self.1.0.dtype(), &[])
    }
}

/// `None` if `term` has values along both axes.
pub(super) fn evaluate(term: &Term<Input>) -> Result<Option<Gaps>> {
    let program = Program::new(term)?;
    let mut varying = program.inputs().filter_map(|input| match input {
        Input::Vector(along, values) if *along != Along::Neither => Some((*along, values.0.len())),
        _ => None,
    });
    let (along, len) = varying.next().unwrap_or((Along::Neither, 1));
    if varying.any(|(other, _)| other != along) {
        return Ok(None);
    }
    let values = program.run(len, |input, out| {
        if let Input::Vector(_, Vector(values)) = input {
            out.chunks_mut(values.bytes().len())
                .for_each(|out| out.copy_from_slice(values.bytes()));
        }
        Ok(())
    })?;
    Gaps::new(along, values).map(Some)
}
