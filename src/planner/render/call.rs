//! One attempt at an `exec` or `http` hook, aimed at one pod.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use thiserror::Error;

use super::hook::Hook;
use crate::{
    planner::objects::{Containers, Pod},
    resource::{Call, Digest, Exec, Http},
};

#[derive(Clone, Debug)]
pub struct Attempt {
    /// What it shares with the other attempts at this run of the hook. Another pod of the same name has another.
    pub id: String,
    #[cfg_attr(not(feature = "internals"), expect(dead_code, reason = "the explorer judges by it"))]
    pub hook: Hook,
    pub pod: String,
    pub timeout: Duration,
    pub request: PodRequest,
}

#[derive(Clone, Debug)]
pub enum PodRequest {
    Exec { container: String, command: Vec<String> },
    Http(Box<http::Request<String>>),
}

/// Why no attempt can be made.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum CallFlaw {
    #[error("there is no container {wanted} to run in; name one of [{known}]")]
    NoContainer { wanted: String, known: String },
    #[error("there is no port named {wanted}; give a number, or one of [{known}]")]
    NoPort { wanted: String, known: String },
    #[error("it is no valid request ({0}); correct its path or headers")]
    Request(String),
    #[error("{0} belongs to a Job spec, or is misspelt; remove it")]
    StrayField(String),
    #[error("there is no right to get and create pods/exec; for the operator, set the chart's value rbac.exec")]
    NoRights,
}

impl Attempt {
    pub(crate) fn new(hook: Hook, call: &Call, pod: &Pod) -> Result<Self, CallFlaw> {
        let ip = pod.ip.parse().map_err(|_| CallFlaw::Request("the pod has no IP".into()));
        let request = match call {
            Call::Exec(exec) => exec_request(exec, &pod.containers)?,
            Call::Http(http) => http_request(http, &pod.containers, &pod.id.name, ip?)?,
        };
        let id = format!("{}-{}", hook.name, Digest::of([pod.id.uid.as_bytes(), &hook.spec.digest().bytes()]));
        Ok(Self { id, hook, pod: pod.id.name.clone(), timeout: call.timeout(), request })
    }

    /// Whether one could be made of a pod with these containers.
    pub(crate) fn check(call: &Call, containers: &Containers) -> Result<(), CallFlaw> {
        match call {
            Call::Exec(exec) => exec_request(exec, containers).map(drop),
            Call::Http(http) => http_request(http, containers, "pod", Ipv4Addr::UNSPECIFIED.into()).map(drop),
        }
    }
}

fn exec_request(exec: &Exec, containers: &Containers) -> Result<PodRequest, CallFlaw> {
    let container = containers.names().find(|name| exec.container.as_deref().is_none_or(|wanted| wanted == *name));
    let container = container.ok_or_else(|| CallFlaw::NoContainer {
        wanted: exec.container.clone().unwrap_or_default(),
        known: containers.names().collect::<Vec<_>>().join(", "),
    })?;
    Ok(PodRequest::Exec { container: container.into(), command: exec.command.clone() })
}

fn http_request(http: &Http, containers: &Containers, pod: &str, ip: IpAddr) -> Result<PodRequest, CallFlaw> {
    // A pod's name has only letters, digits and dashes, so it is the same text in a URL, a header and JSON.
    let for_pod = |text: &str| text.replace("${POD}", pod);
    let uri = http::Uri::builder()
        .scheme(http.scheme.unwrap_or_default().to_string().as_str())
        .authority(SocketAddr::new(ip, port(&http.port, containers)?).to_string())
        .path_and_query(for_pod(http.path.as_deref().unwrap_or("/")));
    let request = uri.build().and_then(|uri| {
        let request = http::Request::builder().method(http.method.as_deref().unwrap_or("GET")).uri(uri);
        let request = http.headers.iter().fold(request, |request, (name, value)| request.header(name, for_pod(value)));
        request.body(for_pod(http.body.as_deref().unwrap_or_default()))
    });
    request.map(|request| PodRequest::Http(request.into())).map_err(|why| CallFlaw::Request(why.to_string()))
}

fn port(port: &IntOrString, containers: &Containers) -> Result<u16, CallFlaw> {
    let wanted = match port {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(name) => name.clone(),
    };
    let named = containers.named_ports().find(|(name, _)| *name == wanted).map(|(_, number)| number);
    named.or(wanted.parse().ok()).ok_or_else(|| {
        let known = containers.named_ports().map(|(name, _)| name).collect::<Vec<_>>().join(", ");
        CallFlaw::NoPort { wanted, known }
    })
}
