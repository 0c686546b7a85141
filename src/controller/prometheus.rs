//! Asking Prometheus, within bounds of time and size.

mod endpoint;
mod reply;
mod trust;

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::sync::Semaphore;
use tower::BoxError;

use self::endpoint::Endpoint;
use super::PrometheusOptions;
use crate::{client::root_cause, planner::CheckResult};

const TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_REPLY: usize = 1 << 20;
/// Past this many, a chain is told at once that there is no answer.
pub(super) const MOST_CHAINS_WAITING: u16 = 128;
/// The others wait in their sockets, which bounds the memory.
const MOST_REPLIES_READ: usize = 8;

pub(super) struct Prometheus {
    endpoint: Endpoint,
    places: Semaphore,
    readers: Semaphore,
}

impl Prometheus {
    pub fn new(options: &PrometheusOptions) -> Result<Option<Arc<Self>>, BoxError> {
        let Some(url) = &options.url else { return Ok(None) };
        let endpoint = Endpoint::new(url, options)?;
        let (places, readers) = (Semaphore::new(MOST_CHAINS_WAITING.into()), Semaphore::new(MOST_REPLIES_READ));
        Ok(Some(Arc::new(Self { endpoint, places, readers })))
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
            Ok(Ok(result)) => result,
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                CheckResult::Unavailable("the reply is over 1 MiB; aggregate the query".into())
            }
            Ok(Err(error)) => CheckResult::Unavailable(root_cause(&*error)),
            Err(_) => CheckResult::Unavailable(format!("none in {TIMEOUT:?}")),
        }
    }

    async fn query(&self, query: &str) -> Result<CheckResult, BoxError> {
        let (head, body) =
            http::Response::from(self.endpoint.request()?.form(&[("query", query)]).send().await?).into_parts();
        let _reading = self.readers.acquire().await?;
        Ok(reply::read(head.status, &Limited::new(body, LARGEST_REPLY).collect().await?.to_bytes()))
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
        let prometheus =
            Prometheus::new(&crate::controller::Options::parse_from(["operator", &flag]).prometheus).unwrap().unwrap();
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
