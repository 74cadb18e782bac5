//! What a manifest holds, and its bytes. The order of the fields here is part of the format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::Extent;
use crate::storage::Blob;
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"BPMATMAN";
const FORMAT_VERSION: u32 = 1;

/// 128 random bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Id(pub [u8; 16]);

impl Id {
    /// From the system, since a forked child would repeat a generator's numbers.
    pub fn random() -> Result<Self> {
        let mut id = Self::default();
        getrandom::fill(&mut id.0).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(id)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let id = Self(u128::from_str_radix(text, 16).ok()?.to_be_bytes());
        (id.to_string() == text).then_some(id)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// One entry of a store's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    /// The number of the version that it made.
    pub version: u64,
    pub(super) id: Id,
    /// When, by the writer's clock. Order comes from `version` alone.
    pub time: SystemTime,
    /// What was done, such as `write` or `consolidate`.
    pub operation: String,
    /// The tags that name this version now.
    #[serde(skip)]
    pub tags: Vec<String>,
    /// Whether the version can no longer be opened.
    #[serde(skip)]
    pub is_vacuumed: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub commit: Commit,
    /// A vacuum takes this away. The rest stays, so that the number is never free again.
    pub state: Option<State>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    pub store_id: Id,
    pub tags: BTreeMap<String, u64>,
    /// Versions below this are given up, unless they have a tag.
    pub horizon: u64,
    /// Fragments that a vacuum is deleting, which no commit may take up.
    pub doomed: BTreeSet<Id>,
    pub content: Content,
}

impl State {
    pub fn keeps(&self, version: u64) -> bool {
        version >= self.horizon || self.tags.values().any(|&tagged| tagged == version)
    }
}

/// The client's part of a version. Its bytes mean nothing to this layer.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Content {
    /// Which client's it is, such as `array`.
    pub kind: String,
    pub schema: Vec<u8>,
    pub metadata: BTreeMap<String, Vec<u8>>,
    /// The oldest first.
    pub fragments: Vec<Fragment>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fragment {
    pub(super) id: Id,
    pub bytes: u64,
    /// The block from which the client finds all others.
    pub root: Extent,
    /// What the client wants to know without opening it, such as its bounds.
    pub summary: Vec<u8>,
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_vec(value).map_err(|error| Error::Invalid(error.to_string()))
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    postcard::from_bytes(bytes).map_err(|error| format!("malformed: {error}"))
}

impl Manifest {
    pub fn new(version: u64, operation: &str, state: State) -> Result<Self> {
        let (id, time, operation) = (Id::random()?, SystemTime::now(), operation.into());
        let commit = Commit { version, id, time, operation, tags: Vec::new(), is_vacuumed: false };
        Ok(Self { commit, state: Some(state) })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &encode(self)?].concat();
        bytes.extend(XxHash3_64::oneshot(&bytes).to_le_bytes());
        Ok(bytes)
    }

    pub fn read(file: &Blob) -> Result<Self> {
        let bytes = file.read(0..file.len())?;
        let Some((version, _)) = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk)
        else {
            return Err(file.damaged("not a bpmat manifest"));
        };
        let version = u32::from_le_bytes(*version);
        if version != FORMAT_VERSION {
            return Err(file.damaged(format!(
                "it has format version {version}, and this bpmat reads version {FORMAT_VERSION}: \
                 upgrade bpmat"
            )));
        }
        match bytes.split_last_chunk() {
            Some((body, sum))
                if body.len() >= 12 && XxHash3_64::oneshot(body) == u64::from_le_bytes(*sum) =>
            {
                decode(&body[12..]).map_err(|cause| file.damaged(cause))
            }
            _ => Err(file.damaged("damaged: its checksum is wrong")),
        }
    }
}
