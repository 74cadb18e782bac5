//! Why a request failed, in words that hold no secret.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::path::Path;

use object_store::client::{HttpError, HttpErrorKind};

use super::Service;
use crate::Error;

#[derive(Clone)]
pub(super) struct Failure {
    kind: Kind,
    cause: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    NoObject,
    /// The bytes are not those that were expected.
    Changed,
    Io(ErrorKind),
}

impl Failure {
    pub fn new(error: &object_store::Error, service: &Service) -> Self {
        use object_store::Error::*;
        let reply = service.without_secrets(&error.to_string());
        // The rest of a reply can repeat the request, with its token.
        let within = |tag| reply.split_once(&format!("<{tag}>"))?.1.split("</").next();
        let said = match (within("Code"), within("Message")) {
            (Some(code), Some(message)) => format!("{code}: {message}"),
            _ => reply.lines().next().unwrap_or_default().chars().take(500).collect(),
        };
        let has = |words: &[&str]| words.iter().any(|word| reply.contains(word));
        let (kind, cause) = match error {
            _ if has(&["NoSuchBucket", "ContainerNotFound"]) => {
                (Kind::Io(ErrorKind::NotFound), "there is no such bucket".into())
            }
            NotFound { .. } => (Kind::NoObject, said),
            _ if matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
                || has(&["403 Forbidden", "401 Unauthorized"]) =>
            {
                (Kind::Io(ErrorKind::PermissionDenied), format!("access was refused: {said}"))
            }
            _ if matches!(error, NotImplemented { .. } | NotSupported { .. })
                || has(&["501 Not Implemented"]) =>
            {
                (Kind::Io(ErrorKind::Unsupported), said)
            }
            _ if has(&["/latest/api/token", "/computeMetadata/", "/metadata/identity/"]) => (
                Kind::Io(ErrorKind::PermissionDenied),
                "no keys were found in the environment or the storage options, and this machine \
                 has no role; for a public bucket, set the option anon"
                    .into(),
            ),
            _ => match transport(error).map(HttpError::kind) {
                Some(HttpErrorKind::Timeout) => (Kind::Io(ErrorKind::TimedOut), said),
                Some(HttpErrorKind::Connect) => {
                    (Kind::Io(ErrorKind::ConnectionRefused), format!("no connection: {said}"))
                }
                _ => (Kind::Io(ErrorKind::Other), said),
            },
        };
        Self { kind, cause }
    }

    pub fn other(cause: impl Into<String>) -> Self {
        Self { kind: Kind::Io(ErrorKind::Other), cause: cause.into() }
    }

    pub fn changed(cause: impl Into<String>) -> Self {
        Self { kind: Kind::Changed, cause: cause.into() }
    }

    pub fn is_not_found(&self) -> bool {
        self.kind == Kind::NoObject
    }

    /// A public bucket that can't be listed won't say that an object is missing, and refuses.
    pub fn means_absence(&self, service: &Service) -> bool {
        self.is_not_found()
            || (service.is_anonymous() && self.kind == Kind::Io(ErrorKind::PermissionDenied))
    }

    pub fn is_unsupported(&self) -> bool {
        self.kind == Kind::Io(ErrorKind::Unsupported)
    }

    pub fn at(self, url: &Path) -> Error {
        match self.kind {
            Kind::NoObject => Error::format(url, super::super::store::MISSING),
            Kind::Changed => Error::format(url, self.cause),
            Kind::Io(kind) => {
                Error::Io { path: url.into(), cause: io::Error::new(kind, self.cause) }
            }
        }
    }
}

/// What went wrong with the connection, if that is why.
pub(super) fn transport(error: &object_store::Error) -> Option<&HttpError> {
    std::iter::successors(error.source(), |&cause| cause.source()).find_map(|c| c.downcast_ref())
}
