//! Asking Prometheus, within bounds of time and size.

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures::future::join_all;
use http::{
    Request, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::{Deserialize, de::IgnoredAny};
use tokio::sync::Semaphore;

use super::Options;
use crate::{client::root_cause, planner::CheckResult};

const TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_REPLY: usize = 1 << 20;
/// Past this many, a chain is told at once that there is no answer.
pub(super) const MOST_CHAINS_WAITING: u16 = 128;

#[derive(Clone)]
pub(super) struct Prometheus {
    /// kube's client serves here too: it has TLS with a CA file that may rotate.
    client: kube::Client,
    token_file: Option<PathBuf>,
    places: Arc<Semaphore>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    status: String,
    error: String,
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Data {
    result_type: String,
    result: Vec<IgnoredAny>,
}

impl Prometheus {
    pub fn new(options: &Options) -> Result<Option<Self>, String> {
        let Some(url) = &options.prometheus.url else { return Ok(None) };
        let mut config = kube::Config::new(url.clone());
        config.default_retry = false;
        match url.scheme_str() {
            Some("https") if options.prometheus.ca_file.is_none() => {}
            // The system's authorities would be loaded all the same, and there may be none.
            Some("http" | "https") => config.root_cert = Some(Vec::new()),
            _ => return Err("the URL must start with http:// or https://".into()),
        }
        for file in [&options.prometheus.token_file, &options.prometheus.ca_file].into_iter().flatten() {
            std::fs::read(file).map_err(|error| format!("{}: {error}", file.display()))?;
        }
        config.root_cert_file.clone_from(&options.prometheus.ca_file);
        let client = kube::Client::try_from(config).map_err(|error| root_cause(&error))?;
        let places = Arc::new(Semaphore::new(MOST_CHAINS_WAITING.into()));
        Ok(Some(Self { client, token_file: options.prometheus.token_file.clone(), places }))
    }

    /// Each of one chain's queries, with its result.
    pub async fn check_all(&self, queries: &[String]) -> Vec<(String, CheckResult)> {
        let place = self.places.try_acquire();
        let results = queries.iter().map(async |query| {
            let result = match place {
                Ok(_) => self.check(query).await,
                Err(_) => CheckResult::Unavailable(format!("{MOST_CHAINS_WAITING} chains are waiting for it already")),
            };
            (query.clone(), result)
        });
        join_all(results).await
    }

    async fn check(&self, query: &str) -> CheckResult {
        match tokio::time::timeout(TIMEOUT, self.query(query)).await {
            Ok(Ok((code, body))) => read(code, &body),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                CheckResult::Unavailable("the reply is over 1 MiB; aggregate the query".into())
            }
            Ok(Err(error)) => CheckResult::Unavailable(root_cause(&*error)),
            Err(_) => CheckResult::Unavailable(format!("none in {TIMEOUT:?}")),
        }
    }

    async fn query(&self, query: &str) -> Result<(StatusCode, Vec<u8>), tower::BoxError> {
        let form = form_urlencoded::Serializer::new(String::new()).append_pair("query", query).finish();
        let mut request = Request::post("/api/v1/query").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        if let Some(file) = &self.token_file {
            // Read each time, since tokens rotate.
            request = request.header(AUTHORIZATION, format!("Bearer {}", std::fs::read_to_string(file)?.trim()));
        }
        let (head, body) = self.client.send(request.body(form.into_bytes().into())?).await?.into_parts();
        Ok((head.status, Limited::new(body, LARGEST_REPLY).collect().await?.to_bytes().into()))
    }
}

fn read(code: StatusCode, body: &[u8]) -> CheckResult {
    let Reply { status, error, data } = serde_json::from_slice(body).unwrap_or_default();
    match (code.as_u16(), status.as_str(), data.result_type.as_str()) {
        (200, "success", "vector") if data.result.is_empty() => CheckResult::Empty,
        (200, "success", "vector") => CheckResult::Holds,
        (200, "success", other) => {
            CheckResult::Invalid(format!("it gives a {other}, and a check needs an instant vector"))
        }
        (400 | 422, "error", _) => CheckResult::Invalid(error),
        (200, ..) => CheckResult::Unavailable("the reply is not Prometheus's".into()),
        _ => CheckResult::Unavailable(format!("HTTP {code}")),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use futures::{FutureExt, poll};

    use super::*;

    #[tokio::test]
    async fn only_so_many_chains_wait_for_a_server_that_hangs() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let flag = format!("--prometheus-url=http://{}", silent.local_addr().unwrap());
        let prometheus = Prometheus::new(&Options::parse_from(["operator", &flag])).unwrap().unwrap();
        let queries = ["up".to_owned()];
        let mut waiting: Vec<_> = (0..128).map(|_| prometheus.check_all(&queries).boxed()).collect();
        for chain in &mut waiting {
            assert!(poll!(chain).is_pending());
        }

        let turned_away = CheckResult::Unavailable("128 chains are waiting for it already".into());
        assert_eq!(prometheus.check_all(&queries).now_or_never(), Some(vec![("up".into(), turned_away)]));
        waiting.pop();
        assert_eq!(prometheus.check_all(&queries).now_or_never(), None);
    }
}
