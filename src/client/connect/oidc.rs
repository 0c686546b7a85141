//! The kubeconfig's `auth-provider: oidc`.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use base64::prelude::*;
use http::{
    Request, Uri,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use serde_json::{Value, json};
use tower::BoxError;

use super::{
    credentials::Grant,
    kubeconfig::{AuthProvider, inline_or_file},
};
use crate::{
    client::{
        DEADLINE, root_cause,
        transport::{Proxy, Tls, Transport, Trust, basic, bearer},
    },
    yaml,
};

/// A token must outlast the request that it is sent with.
const MARGIN_SECONDS: i64 = 10;
const LARGEST_REPLY: usize = 1 << 20;

pub(super) struct Oidc {
    config: BTreeMap<String, String>,
    file: PathBuf,
    user: String,
}

impl Oidc {
    pub fn new(provider: &AuthProvider, (file, user): (PathBuf, String)) -> Result<Self, BoxError> {
        if provider.name != "oidc" {
            return Err(
                format!("the auth-provider {} is gone from kubectl; use its credential plugin", provider.name).into()
            );
        }
        Ok(Self { config: provider.config.clone(), file, user })
    }

    pub async fn token(&mut self) -> Result<Grant, BoxError> {
        if self.expiry().is_none_or(|end| end <= Timestamp::now()) {
            let refreshed =
                tokio::time::timeout(DEADLINE, self.refresh()).await.unwrap_or_else(|late| Err(late.into()));
            refreshed
                .map_err(|why| format!("the OIDC token cannot be refreshed, so log in again: {}", root_cause(&*why)))?;
        }
        Ok(Grant { authorization: Some(bearer(self.required("id-token")?)?), expires: self.expiry() })
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.config.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn required(&self, key: &str) -> Result<&str, String> {
        self.get(key).ok_or_else(|| format!("the kubeconfig has no {key}"))
    }

    fn expiry(&self) -> Option<Timestamp> {
        let claims =
            BASE64_URL_SAFE_NO_PAD.decode(self.get("id-token")?.split('.').nth(1)?.trim_end_matches('=')).ok()?;
        let seconds = serde_json::from_slice::<Value>(&claims).ok()?.get("exp")?.as_i64()?;
        Timestamp::from_second(seconds.saturating_sub(MARGIN_SECONDS)).ok()
    }

    async fn refresh(&mut self) -> Result<(), BoxError> {
        let (token, client) = (self.required("refresh-token")?, self.required("client-id")?);
        let issuer = self.required("idp-issuer-url")?.trim_end_matches('/');
        let discovery =
            self.call(Request::get(format!("{issuer}/.well-known/openid-configuration")).body(String::new())?).await?;
        let endpoint = yaml::text(&discovery, "/token_endpoint").ok_or("the issuer names no token_endpoint")?;

        // Issuers want the client either in a header or in the form, and do not say which.
        let secret = self.get("client-secret");
        let post = || Request::post(endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let form = |client: &[(&str, &str)]| {
            let grant = [("grant_type", "refresh_token"), ("refresh_token", token)];
            form_urlencoded::Serializer::new(String::new()).extend_pairs(grant).extend_pairs(client).finish()
        };
        let escape = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let header = basic(&escape(client), &escape(secret.unwrap_or_default()))?;
        let fields: Vec<_> =
            [("client_id", client)].into_iter().chain(secret.map(|secret| ("client_secret", secret))).collect();
        let (in_header, in_form) = (post().header(AUTHORIZATION, header).body(form(&[]))?, post().body(form(&fields))?);
        let reply = match self.call(in_header).await {
            Ok(reply) => reply,
            Err(_) => self.call(in_form).await?,
        };

        let id_token = yaml::text(&reply, "/id_token").ok_or("the issuer sent no id_token")?;
        self.config.insert("id-token".into(), id_token.into());
        let rotated = yaml::text(&reply, "/refresh_token").filter(|token| !token.is_empty());
        self.config.extend(rotated.map(|token| ("refresh-token".into(), token.into())));
        self.save().map_err(|error| format!("cannot save it in {}: {error}", self.file.display()).into())
    }

    async fn call(&self, request: Request<String>) -> Result<Value, BoxError> {
        let file = self.get("idp-certificate-authority").map(Path::new);
        let trust = inline_or_file(self.get("idp-certificate-authority-data"), file)?.map_or(Trust::System, Trust::Pem);
        let url: &Uri = request.uri();
        let transport = Transport::new(url, Tls::trusting(trust), Proxy::from_env(url))?;
        let (head, body) = transport.send(request.map(|form| form.into_bytes().into())).await?.into_parts();
        if !head.status.is_success() {
            return Err(format!("the issuer answers HTTP {}", head.status).into());
        }
        Ok(serde_json::from_slice(&Limited::new(body, LARGEST_REPLY).collect().await?.to_bytes())?)
    }

    /// A refresh token may work only once. Unless the new one is saved, kubectl is logged out.
    fn save(&self) -> Result<(), BoxError> {
        let mut documents = yaml::load_documents(&self.file)?;
        let users = documents.iter_mut().filter_map(|file| file.get_mut("users")?.as_array_mut()).flatten();
        let mut named = users.filter(|user| yaml::text(user, "/name") == Some(&self.user));
        *named.find_map(|user| user.pointer_mut("/user/auth-provider/config")).ok_or("the user is gone")? =
            json!(self.config);

        // Replaced in one move, so that a full disk cannot leave half a kubeconfig.
        let file = fs::canonicalize(&self.file)?;
        let mut replacement = tempfile::NamedTempFile::new_in(file.with_file_name(""))?;
        replacement.write_all(&yaml::write(documents)?)?;
        replacement.as_file().set_permissions(fs::metadata(&file)?.permissions())?;
        Ok(replacement.persist(file).map(drop)?)
    }
}
