//! Where a query goes, and with which credentials.

use std::{fs, path::Path};

use http::{HeaderMap, HeaderName, HeaderValue, Uri, header::AUTHORIZATION};
use reqwest::{Client, RequestBuilder, Url, redirect::Policy};
use tower::BoxError;

use super::trust;
use crate::controller::PrometheusOptions;

pub(super) struct Endpoint {
    client: Client,
    url: Url,
    options: PrometheusOptions,
}

impl Endpoint {
    /// Fails if a file cannot be read, so that this shows at the start and not in the first rollout.
    pub fn new(given: &Uri, options: &PrometheusOptions) -> Result<Self, BoxError> {
        let url = Url::parse(&given.to_string()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or("the URL must start with http:// or https://")?;
        url.set_path(&format!("{}/api/v1/query", url.path().trim_end_matches('/')));
        let client = Client::builder().no_proxy().redirect(Policy::none());
        let client = trust::configure(client, options.ca_file.as_deref(), url.scheme() == "https")?.build()?;
        let endpoint = Self { client, url, options: options.clone() };
        if endpoint.request()?.build()?.headers().get_all(AUTHORIZATION).iter().count() > 1 {
            return Err("there are credentials in more than one of the URL, a file and a header; remove one".into());
        }
        Ok(endpoint)
    }

    /// The files are read each time, since Secrets rotate.
    pub fn request(&self) -> Result<RequestBuilder, BoxError> {
        let PrometheusOptions { token_file, username_file, password_file, headers_dir, .. } = &self.options;
        let mut request = self.client.post(self.url.clone());
        for (name, value) in &headers_dir.as_deref().map(read_headers).transpose()?.unwrap_or_default() {
            request = request.header(name, value);
        }
        Ok(match (token_file, username_file.as_ref().zip(password_file.as_ref())) {
            (Some(token), _) => request.bearer_auth(read(token)?.trim()),
            (None, Some((name, password))) => request.basic_auth(read(name)?, Some(read(password)?)),
            (None, None) => request,
        })
    }
}

fn read_headers(directory: &Path) -> Result<HeaderMap, BoxError> {
    let mut headers = HeaderMap::new();
    for entry in fs::read_dir(directory).map_err(|error| format!("{}: {error}", directory.display()))? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
        // The kubelet keeps its own entries in a Secret's volume under names such as `..data`.
        if !name.starts_with('.') {
            let name = HeaderName::try_from(&name).map_err(|_| format!("{name:?} is no name for a header"))?;
            let value =
                HeaderValue::try_from(read(&path)?).map_err(|_| format!("{} has a line break", path.display()))?;
            headers.insert(name, value);
        }
    }
    Ok(headers)
}

/// Without the line break that `echo` and editors add.
fn read(file: &Path) -> Result<String, String> {
    let text = fs::read_to_string(file).map_err(|error| format!("{}: {error}", file.display()))?;
    Ok(text.trim_end_matches(['\r', '\n']).into())
}
