//! How a call can fail.

use kube::client::AuthError;
use thiserror::Error;

use crate::planner::Refusal;

/// A failed call. `what` is its verb and object.
#[derive(Debug, Error)]
pub enum Error {
    #[error("cannot {what}: {message}")]
    Answered { what: String, code: u16, message: String },
    #[error("cannot {what}: the API server cannot be reached ({why})")]
    Unreachable { what: String, why: String },
    #[error("cannot read the API server's reply: {0}")]
    Unreadable(serde_json::Error),
    #[error("cannot {0}: this operator no longer leads")]
    NotLeading(String),
    #[error("another admission webhook or policy keeps StatefulSet {0} at {1} replicas; have it allow the template's")]
    Overruled(String, i32),
    #[error("{0} has changed since it was read")]
    Outdated(String),
}

impl Error {
    pub(super) fn new(what: String, error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                // An unknown field in a patch is reported after a copy of the whole object.
                let cause = status.message.rsplit("strict decoding error: ").next().unwrap_or_default();
                let message = match status.code {
                    401 => format!("{cause}; log in again, or refresh the token by running any kubectl command"),
                    _ => cause.into(),
                };
                Self::Answered { what, code: status.code, message }
            }
            kube::Error::SerdeError(error) => Self::Unreadable(error),
            error => Self::Unreachable { what, why: cause(&error) },
        }
    }

    pub fn code(&self) -> Option<u16> {
        if let Self::Answered { code, .. } = self { Some(*code) } else { None }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether the object failed validation, as against a precondition.
    pub(crate) fn is_invalid(&self) -> bool {
        matches!(self, Self::Answered { code: 422, message, .. } if !message.contains("metadata.uid"))
    }

    /// Whether the server will not let us, for who we are.
    pub(crate) fn is_denial(&self) -> bool {
        matches!(self.code(), Some(401 | 403))
    }

    /// Whether the object is no longer as we saw it, which is routine.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Outdated(_) | Self::Answered { code: 409, .. })
    }

    /// Sets a lasting "no" apart from a failure that may pass.
    pub fn into_refusal(self) -> Result<Refusal, Self> {
        match &self {
            Self::Answered { code, message, .. } => Refusal::read(*code, message).ok_or(self),
            _ => Err(self),
        }
    }
}

pub(super) fn login_failure(error: &kube::Error) -> Option<&AuthError> {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.find_map(|error| error.downcast_ref())
}

/// kube's own words would quote secrets: what a credential plugin has printed, or a proxy's password.
pub(super) fn cause(error: &kube::Error) -> String {
    if matches!(error, kube::Error::ProxyProtocolUnsupported { .. }) {
        return "the proxy's URL must start with http://, https:// or socks5://".into();
    }
    match login_failure(error) {
        Some(AuthError::AuthExecStart(why)) => format!("the credential plugin cannot be started: {why}"),
        Some(AuthError::AuthExecRun { cmd, out }) => format!("the credential plugin {cmd} failed with {}", out.status),
        Some(AuthError::AuthExecParse(_)) => "the credential plugin printed no ExecCredential".into(),
        Some(AuthError::InvalidBearerToken(_)) => "the token has a line break in or after it; remove that".into(),
        Some(other) => other.to_string(),
        None => root_cause(error),
    }
}

/// The innermost cause of an error. The outer ones of a connection error only name the layers that passed it on.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
