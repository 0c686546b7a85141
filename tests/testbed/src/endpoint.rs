//! What `http` hooks call: one server on loopback that stands in for all the pods of a scene.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    body::Body,
    http::{HeaderMap, Method, StatusCode, Uri, header::LOCATION},
    response::{IntoResponse, Response},
};
use futures::stream;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Scene, serve, serve_tls};

/// What every answer has in its body.
pub const SECRET: &str = "s3cret";

#[derive(Clone, Copy, Debug)]
pub enum Answer {
    Status(u16),
    /// None, until the endpoint is told another.
    Late,
    /// 200, with a body that never ends.
    Endless,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    /// With its query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
}

pub struct Endpoint {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    calls: Vec<Call>,
    /// By the beginning of a path. The last that matches counts, and the default is 200.
    answers: Vec<(String, Answer)>,
}

impl Endpoint {
    /// The scene's pods get the address of loopback from now on.
    pub fn start(scene: &Scene) -> Self {
        Self::serving(scene, serve)
    }

    /// The same behind a self-signed certificate.
    pub fn start_tls(scene: &Scene) -> Self {
        Self::serving(scene, |routes| serve_tls(routes).0)
    }

    fn serving(scene: &Scene, serve: impl FnOnce(Router) -> String) -> Self {
        scene.steer(|rules| rules.is_on_loopback = true);
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let handler = move |method, uri: Uri, headers, body| {
            answer(shared.clone(), Call { method, path: uri.to_string(), headers, body })
        };
        let url: Uri = serve(Router::new().fallback(handler)).parse().expect("a URL");
        Self { port: url.port_u16().expect("a port"), state }
    }

    /// A hook that calls `/<name>/<pod>`.
    pub fn hook(&self, name: &str) -> Value {
        json!({"http": {"port": self.port, "path": format!("/{name}/${{POD}}")}})
    }

    pub fn answer(&self, path: &str, answer: Answer) {
        self.state.lock().answers.push((path.into(), answer));
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.lock().calls.clone()
    }

    pub fn paths(&self) -> Vec<String> {
        self.calls().into_iter().map(|call| call.path).collect()
    }

    pub fn count(&self, path: &str) -> usize {
        self.paths().iter().filter(|called| called.starts_with(path)).count()
    }
}

async fn answer(state: Arc<Mutex<State>>, call: Call) -> Response {
    let path = call.path.clone();
    state.lock().calls.push(call);
    loop {
        let found = state.lock().answers.iter().rfind(|(start, _)| path.starts_with(start)).map(|(_, answer)| *answer);
        match found.unwrap_or(Answer::Status(200)) {
            Answer::Status(code) => {
                return (StatusCode::from_u16(code).expect("a status"), [(LOCATION, "/elsewhere")], SECRET)
                    .into_response();
            }
            Answer::Late => tokio::time::sleep(std::time::Duration::from_millis(50)).await,
            Answer::Endless => {
                return Body::from_stream(stream::repeat_with(|| Ok::<_, Infallible>(SECRET.repeat(10_000))))
                    .into_response();
            }
        }
    }
}
