//! Where a query goes, and with which credentials.

use std::{fs, path::Path};

use http::{
    HeaderMap, HeaderName, HeaderValue, Request, Uri,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use kube::client::Body;
use percent_encoding::percent_decode_str;
use tower::BoxError;

use crate::{
    client::transport::{basic, bearer, secret},
    controller::PrometheusOptions,
};

pub(super) struct Endpoint {
    /// Without credentials, and with the query that the flag's URL had.
    pub url: Uri,
    /// The credentials that the flag's URL had.
    in_url: Option<HeaderValue>,
    options: PrometheusOptions,
}

impl Endpoint {
    /// Fails if a file cannot be read, so that this shows at the start and not in the first rollout.
    pub fn new(given: &Uri, options: &PrometheusOptions) -> Result<Self, BoxError> {
        let (Some(scheme), Some(authority)) = (given.scheme_str(), given.authority().map(http::uri::Authority::as_str))
        else {
            return Err("the URL must start with http:// or https://".into());
        };
        let (user, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        if user.is_some() && (options.token_file.is_some() || options.username_file.is_some()) {
            return Err("both the URL and a file have credentials; remove one".into());
        }
        let in_url = user.map(|user| {
            let [name, password] = <[_; 2]>::from(user.split_once(':').unwrap_or((user, "")))
                .map(|text| percent_decode_str(text).decode_utf8_lossy());
            basic(&name, &password)
        });
        let query = given.query().map(|query| format!("?{query}")).unwrap_or_default();
        let url = format!("{scheme}://{host}{}/api/v1/query{query}", given.path().trim_end_matches('/')).parse()?;
        let endpoint = Self { url, in_url: in_url.transpose()?, options: options.clone() };
        endpoint.headers()?;
        Ok(endpoint)
    }

    pub fn request(&self, query: &str) -> Result<Request<Body>, BoxError> {
        let form = form_urlencoded::Serializer::new(String::new()).append_pair("query", query).finish();
        let mut request = Request::post(&self.url).body(form.into_bytes().into())?;
        *request.headers_mut() = self.headers()?;
        Ok(request)
    }

    /// Read each time, since Secrets rotate.
    fn headers(&self) -> Result<HeaderMap, BoxError> {
        let PrometheusOptions { token_file, username_file, password_file, headers_dir, .. } = &self.options;
        let mut headers = headers_dir.as_deref().map(read_headers).transpose()?.unwrap_or_default();
        let authorization = match (token_file, username_file.as_ref().zip(password_file.as_ref())) {
            (Some(token), _) => Some(bearer(&read(token)?)?),
            (None, Some((name, password))) => Some(basic(&read(name)?, &read(password)?)?),
            (None, None) => self.in_url.clone(),
        };
        if authorization.and_then(|value| headers.insert(AUTHORIZATION, value)).is_some() {
            return Err("there is an Authorization header beside other credentials; remove one".into());
        }
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        Ok(headers)
    }
}

fn read_headers(directory: &Path) -> Result<HeaderMap, BoxError> {
    let mut headers = HeaderMap::new();
    for entry in fs::read_dir(directory).map_err(|error| format!("{}: {error}", directory.display()))? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
        // The kubelet keeps its own entries in a Secret's volume under names such as `..data`.
        if !name.starts_with('.') {
            let name = HeaderName::try_from(&name).map_err(|_| format!("{name:?} is no name for a header"))?;
            headers.insert(name, secret(&read(&path)?).map_err(|error| format!("{}: {error}", path.display()))?);
        }
    }
    Ok(headers)
}

/// Without the line break that `echo` and editors add.
fn read(file: &Path) -> Result<String, String> {
    let text = fs::read_to_string(file).map_err(|error| format!("{}: {error}", file.display()))?;
    Ok(text.trim_end_matches(['\r', '\n']).into())
}
