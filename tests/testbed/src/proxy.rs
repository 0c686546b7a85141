//! A proxy on loopback between the operator and the real API server, which loses, delays and refuses on demand.

use std::{
    hash::{BuildHasher, RandomState},
    num::NonZeroU64,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, future, stream};
use http::StatusCode;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{RwLock, watch};

use crate::{Api, cluster::kubeconfig, serve};

/// What becomes of one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It gets this status, and never reaches the server.
    Refuse(u16),
    /// It gets this status, and is told to come back after this many seconds.
    Busy(u16, u64),
    /// It gets no answer, and never reaches the server.
    Hang,
    /// It goes through, and the connection then breaks.
    LoseReply,
    /// It goes through, and no answer ever comes.
    WithholdReply,
    /// It goes through after this long.
    Delay(Duration),
    /// It goes through once the proxy is healed.
    Park,
    /// A watch is accepted, and ends at once.
    Empty,
    /// A watch is told that its resource version is too old.
    Gone,
}

/// Chooses by method and URI.
type Chooser = Box<dyn FnMut(&str, &str) -> Option<Fault> + Send>;

pub struct Proxy {
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
}

struct Shared {
    upstream: Api,
    chooser: Mutex<Chooser>,
    /// Watches of this resource deliver nothing for now.
    paused: watch::Sender<Option<&'static str>>,
    cuts: watch::Sender<()>,
    healings: watch::Sender<()>,
    passing: Arc<RwLock<()>>,
    faults: AtomicUsize,
}

impl Proxy {
    /// Passes requests on with the credentials in `upstream`.
    pub fn start(upstream: &Path) -> Self {
        let api = Api::connect(upstream).expect("a valid kubeconfig");
        let namespace = api.namespace.clone();
        let chooser: Mutex<Chooser> = Mutex::new(Box::new(|_, _| None));
        let shared = Arc::new(Shared {
            upstream: api,
            chooser,
            paused: watch::Sender::new(None),
            cuts: watch::Sender::new(()),
            healings: watch::Sender::new(()),
            passing: Arc::default(),
            faults: AtomicUsize::new(0),
        });
        let url = serve(Router::new().fallback(forward).with_state(shared.clone()));
        let path = upstream.with_extension(format!("{}.kubeconfig", url.rsplit(':').next().unwrap_or_default()));
        std::fs::write(&path, kubeconfig(&url, "unused", &namespace).to_string()).expect("the kubeconfig is written");
        Self { kubeconfig: path, shared }
    }

    /// Delays each request by up to this many milliseconds, differently in every run.
    pub(crate) fn lagging(upstream: &Path, most: NonZeroU64) -> Self {
        let proxy = Self::start(upstream);
        proxy.inject(move |_, _| Some(Fault::Delay(Duration::from_millis(RandomState::new().hash_one(()) % most))));
        proxy
    }

    pub fn inject(&self, chooser: impl FnMut(&str, &str) -> Option<Fault> + Send + 'static) {
        *self.shared.chooser.lock() = Box::new(chooser);
    }

    /// Holds back the events of every watch on a resource, such as `statefulsets`.
    pub fn pause_watches(&self, resource: &'static str) {
        self.shared.paused.send_replace(Some(resource));
    }

    pub fn cut_watches(&self) {
        self.shared.cuts.send_replace(());
    }

    pub fn heal(&self) {
        self.inject(|_, _| None);
        self.resume_watches();
        self.shared.healings.send_replace(());
    }

    pub fn resume_watches(&self) {
        self.shared.paused.send_replace(None);
    }

    /// Waits until the server has answered every request that was passed on.
    pub fn drain(&self) {
        drop(self.shared.passing.blocking_write());
    }

    /// How many requests have met a fault.
    pub fn faults(&self) -> usize {
        self.shared.faults.load(Ordering::Relaxed)
    }
}

async fn forward(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let uri = head.uri.to_string();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let mut passing = Some(shared.passing.clone().read_owned().await);
    let mut healings = shared.healings.subscribe();
    // A chooser may wait for a request of its own, which needs a free worker.
    let fault = tokio::task::block_in_place(|| shared.chooser.lock()(head.method.as_str(), &uri));
    shared.faults.fetch_add(usize::from(fault.is_some()), Ordering::Relaxed);
    passing.take_if(|_| fault == Some(Fault::Hang));
    let status =
        |code| json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": "injected"});
    match fault {
        Some(Fault::Refuse(code)) => {
            return (StatusCode::from_u16(code).expect("a status"), status(code).to_string()).into_response();
        }
        Some(Fault::Busy(code, seconds)) => {
            return (StatusCode::from_u16(code).expect("a status"), [("retry-after", seconds.to_string())], "busy")
                .into_response();
        }
        Some(Fault::Gone) => return format!("{{\"type\":\"ERROR\",\"object\":{}}}\n", status(410)).into_response(),
        Some(Fault::Empty) => return StatusCode::OK.into_response(),
        Some(Fault::Hang) => future::pending().await,
        Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
        Some(Fault::Park) => drop(healings.changed().await),
        _ => {}
    }

    head.headers.remove("authorization");
    head.headers.remove("host");
    head.version = http::Version::HTTP_11;
    // In a task of its own, so that a request still arrives when its sender is killed.
    let (client, request) = (shared.upstream.client.clone(), http::Request::from_parts(head, body.into()));
    let sending = tokio::spawn(async move { (client.send(request).await, drop(passing)).0 });
    let Ok(Ok(reply)) = sending.await else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    let (head, body) = reply.into_parts();
    let body = match fault {
        Some(Fault::LoseReply) => Body::from_stream(stream::once(async { Err::<Vec<u8>, _>("the reply was lost") })),
        Some(Fault::WithholdReply) => future::pending().await,
        _ if uri.contains("watch=true") => {
            let (mut cuts, paused) = (shared.cuts.subscribe(), shared.paused.subscribe());
            let events = body.into_data_stream().then(move |chunk| {
                let (mut paused, uri) = (paused.clone(), uri.clone());
                async move {
                    paused
                        .wait_for(|resource| resource.is_none_or(|resource| !uri.contains(&format!("/{resource}?"))))
                        .await
                        .ok();
                    chunk
                }
            });
            let cut = stream::once(async { Err(kube::Error::LinesCodecMaxLineLengthExceeded) });
            Body::from_stream(events.take_until(async move { cuts.changed().await }).chain(cut))
        }
        _ => Body::new(body),
    };
    Response::from_parts(head, body)
}
