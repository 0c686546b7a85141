//! The examples on real databases, with a client that writes throughout.

mod etcd;
mod patroni;
mod writer;

use std::{
    env, fs,
    os::unix::fs::chown,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::{Api, History, Operator, documents, programs::Program, repository, run};

use crate::{command, fetched, import, tool};

/// How an example's StatefulSets are updated.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Chain,
    /// `kubectl apply` of the same StatefulSets, under RollingUpdate.
    Plain,
}

/// The plain way is there for the figures, and proves nothing about the operator.
fn ways() -> Vec<Way> {
    [Way::Chain].into_iter().chain(env::var("PLAIN").ok().map(|_| Way::Plain)).collect()
}

/// A namespace with an operator, and a volume for each claim.
struct Site {
    api: Api,
    history: History,
    way: Way,
    volumes: TempDir,
    operator: Operator,
}

impl Site {
    fn new(name: &str, way: Way, images: &[&str], claims: &[&str], user: u32) -> Self {
        images.iter().for_each(|image| import(&format!("import {}", fetched(&format!("{image}.tar")).display())));
        let kubeconfig = env::var("KUBECONFIG").unwrap();
        let namespace = format!("{name}-{way:?}").to_lowercase();
        let api = Api::connect(kubeconfig.as_ref()).unwrap().within(&namespace);
        tool(Program::Kubectl, &format!("apply --server-side -f {}", repository("crds").display()));
        tool(Program::Kubectl, "wait crd/rolloutchains.rolloutchain.dev --for=condition=Established");
        tool(Program::Kubectl, &format!("create namespace {namespace}"));
        let volumes = tempfile::tempdir().unwrap();
        for claim in claims {
            let path = volumes.path().join(claim);
            fs::create_dir(&path).unwrap();
            chown(&path, Some(user), Some(user)).unwrap();
            let spec = json!({
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "1Gi"},
                "hostPath": {"path": path},
                "claimRef": {"namespace": namespace, "name": claim},
            });
            let metadata = json!({"name": format!("{namespace}-{claim}")});
            let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec});
            run(&mut command(Program::Kubectl, "create -f -"), volume.to_string()).succeeds();
        }
        let operator = Operator::start(Path::new(&kubeconfig), &[format!("--namespace={namespace}")]);
        Self { history: History::record(&api), api, way, volumes, operator }
    }

    /// Applies an example, with these replacements in its text.
    fn apply(&self, example: &str, replacements: &[(&str, &str)]) {
        let text = fs::read_to_string(repository(&format!("examples/{example}.yaml"))).unwrap();
        let mut text = replacements.iter().fold(text, |text, (old, new)| text.replace(old, new));
        if self.way == Way::Plain {
            text = documents(&text).into_iter().flat_map(unwrapped).map(|object| object.to_string()).collect();
        }
        run(&mut command(Program::Kubectl, &format!("apply -n {} -f -", self.api.namespace)), text).succeeds();
    }

    /// Real databases take longer than `eventually` waits.
    #[track_caller]
    fn await_that(&self, what: &str, mut probe: impl FnMut() -> bool) {
        let start = Instant::now();
        while !probe() {
            if start.elapsed() > Duration::from_mins(4) {
                let kubectl = |arguments| tool(Program::Kubectl, &format!("-n {} {arguments}", self.api.namespace));
                let (pods, logs) =
                    (kubectl("get pods --show-labels"), kubectl("logs -l app --prefix --tail=15 --ignore-errors"));
                panic!("gave up waiting until {what}\n{pods}\n{logs}\n{}", self.operator.process.log());
            }
            sleep(Duration::from_millis(500));
        }
    }

    fn await_reason(&self, reason: &str, words: &str) {
        self.await_that(&format!("the chain says {reason}"), || {
            self.api.list("chain").iter().all(|chain| {
                let ready = &chain["status"]["conditions"][0];
                ready["observedGeneration"] == chain["metadata"]["generation"]
                    && ready["reason"] == reason
                    && ready["message"].to_string().contains(words)
            })
        });
    }

    /// Waits until all three pods are ready on this image, and any chain is Ready.
    fn await_version(&self, tag: &str, reason: &str) {
        self.await_that(&format!("all pods run {tag}"), || {
            let is_on_it = |pod: &&Value| pod["spec"]["containers"][0]["image"].as_str().unwrap().ends_with(tag);
            self.ready_pods("app").iter().filter(is_on_it).count() == 3
        });
        self.await_reason(reason, "");
    }

    fn ready_pods(&self, selector: &str) -> Vec<Value> {
        ready_pods(&self.api, selector)
    }
}

impl Drop for Site {
    /// The next database gets the machine to itself.
    fn drop(&mut self) {
        let arguments = format!("-n {} delete chains,statefulsets,pods --all --force", self.api.namespace);
        drop(run(&mut command(Program::Kubectl, &arguments), ""));
    }
}

/// What a Service with this selector sends clients to.
fn ready_pods(api: &Api, selector: &str) -> Vec<Value> {
    let mut pods = api.list(&format!("pod?labelSelector={selector}"));
    pods.retain(|pod| {
        pod["status"]["containerStatuses"][0]["ready"] == true && pod["metadata"]["deletionTimestamp"].is_null()
    });
    pods
}

fn address(pod: &Value) -> String {
    pod["status"]["podIP"].as_str().unwrap().into()
}

/// A chain's StatefulSets, or any other object as it is.
fn unwrapped(object: Value) -> Vec<Value> {
    let Some(steps) = object["spec"]["steps"].as_array() else { return vec![object] };
    let set = |step: &Value| {
        let name = [&object["metadata"]["name"], &step["name"]].map(|name| name.as_str().unwrap()).join("-");
        let mut spec = step["template"]["spec"].clone();
        spec["updateStrategy"] = json!({"type": "RollingUpdate"});
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec})
    };
    steps.iter().map(set).collect()
}
