//! A user's token and certificate, fetched once and again when they expire.

use std::{path::PathBuf, sync::Arc, time::Duration};

use http::HeaderValue;
use jiff::Timestamp;
use tokio::sync::Mutex;
use tower::BoxError;

use super::{
    exec::Exec,
    kubeconfig::{Context, inline_or_file},
    oidc::Oidc,
};
use crate::client::transport::{Identity, basic, bearer};

/// The kubelet replaces a pod's token well before it expires.
const TOKEN_FILE_LIFE: Duration = Duration::from_mins(1);

pub(super) struct Credentials {
    identity: Arc<Identity>,
    state: Mutex<(Source, Option<Grant>)>,
}

enum Source {
    Fixed(Option<HeaderValue>),
    TokenFile(PathBuf),
    Exec(Exec),
    Oidc(Oidc),
}

pub(super) struct Grant {
    pub authorization: Option<HeaderValue>,
    pub expires: Option<Timestamp>,
}

impl Credentials {
    pub fn new(Context { cluster, user, .. }: &Context) -> Result<Self, BoxError> {
        let identity = Arc::new(Identity::default());
        if let Some(chain) =
            inline_or_file(user.client_certificate_data.as_deref(), user.client_certificate.as_deref())?
        {
            let key = inline_or_file(user.client_key_data.as_deref(), user.client_key.as_deref())?;
            identity.set(&chain, &key.ok_or("the user has a client certificate and no key")?)?;
        }
        let source = if let Some(file) = &user.token_file {
            Source::TokenFile(file.clone())
        } else if let Some(token) = &user.token {
            Source::Fixed(Some(bearer(token)?))
        } else if let Some(name) = &user.username {
            Source::Fixed(Some(basic(name, &user.password)?))
        } else if let Some(provider) = &user.auth_provider {
            Source::Oidc(Oidc::new(provider, user.origin.clone())?)
        } else if let Some(exec) = user.exec.as_ref().filter(|_| !user.has_certificate()) {
            Source::Exec(exec.clone().for_cluster(cluster)?)
        } else {
            Source::Fixed(None)
        };
        Ok(Self { identity, state: Mutex::new((source, None)) })
    }

    pub fn identity(&self) -> Arc<Identity> {
        self.identity.clone()
    }

    /// The `Authorization` header, if there is one. Callers wait for each other, so a plugin runs once.
    pub async fn authorization(&self) -> Result<Option<HeaderValue>, BoxError> {
        let (source, cached) = &mut *self.state.lock().await;
        if let Some(grant) = cached.as_ref().filter(|grant| grant.expires.is_none_or(|end| Timestamp::now() < end)) {
            return Ok(grant.authorization.clone());
        }
        let grant = match source {
            Source::Fixed(authorization) => Grant { authorization: authorization.clone(), expires: None },
            Source::TokenFile(file) => {
                let token = std::fs::read_to_string(&*file).map_err(|error| format!("{}: {error}", file.display()))?;
                Grant {
                    authorization: Some(bearer(&token)?),
                    expires: Timestamp::now().checked_add(TOKEN_FILE_LIFE).ok(),
                }
            }
            Source::Exec(exec) => exec.run(&self.identity).await?,
            Source::Oidc(oidc) => oidc.token().await?,
        };
        Ok(cached.insert(grant).authorization.clone())
    }

    /// The server has refused them, so the next request fetches new ones.
    pub async fn expire(&self) {
        self.state.lock().await.1 = None;
    }
}
