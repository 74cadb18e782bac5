//! Rows and columns, and which of them is the major axis.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// Rows or columns. `as usize` gives its place in a shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Axis {
    Row,
    Col,
}

impl Axis {
    /// The other axis.
    pub fn other(self) -> Self {
        match self {
            Self::Row => Self::Col,
            Self::Col => Self::Row,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        ["row", "column"][self as usize]
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Parses `rows` or `cols`.
impl FromStr for Axis {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "rows" => Ok(Self::Row),
            "cols" => Ok(Self::Col),
            _ => Err(Error::Invalid(format!("expected \"rows\" or \"cols\", not {text:?}"))),
        }
    }
}

/// Which entries lie together. It prints and parses as `row` or `col`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Order {
    /// Each row is one vector, as in CSR.
    RowMajor,
    /// Each column is one vector, as in CSC.
    ColMajor,
}

impl Order {
    /// The other order.
    pub fn flipped(self) -> Self {
        match self {
            Self::RowMajor => Self::ColMajor,
            Self::ColMajor => Self::RowMajor,
        }
    }

    /// The axis that has one vector for each position.
    pub fn major(self) -> Axis {
        match self {
            Self::RowMajor => Axis::Row,
            Self::ColMajor => Axis::Col,
        }
    }

    /// Turns `[row, col]` into `[major, minor]`, and back.
    pub(crate) fn major_first<T>(self, [a, b]: [T; 2]) -> [T; 2] {
        match self {
            Self::RowMajor => [a, b],
            Self::ColMajor => [b, a],
        }
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["row", "col"][self.major() as usize])
    }
}

impl FromStr for Order {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "row" => Ok(Self::RowMajor),
            "col" => Ok(Self::ColMajor),
            _ => Err(Error::Invalid(format!("the order must be \"row\" or \"col\", not {text:?}"))),
        }
    }
}
