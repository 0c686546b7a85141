//! Where an example runs on a real database.

use std::{
    env, fs,
    os::unix::fs::chown,
    path::Path,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::{Api, History, Operator, chains::With, documents, programs::Program, repository, run};

use crate::{command, fetched, import, install_crd, tool};

/// How an example's StatefulSets are updated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Chain,
    /// `kubectl apply` of the same StatefulSets, under RollingUpdate.
    Plain,
}

/// The plain way is there for the figures, and proves nothing about the operator.
pub fn ways() -> Vec<Way> {
    [Way::Chain].into_iter().chain(env::var("PLAIN").ok().map(|_| Way::Plain)).collect()
}

/// A namespace with an operator, and a volume for each claim.
pub struct Site {
    pub api: Api,
    pub history: History,
    pub way: Way,
    pub volumes: TempDir,
    operator: Operator,
}

impl Site {
    pub fn new(name: &str, way: Way, images: &[&str], claims: &[&str], user: u32) -> Self {
        images.iter().for_each(|image| import(&format!("import {}", fetched(&format!("{image}.tar")).display())));
        let kubeconfig = env::var("KUBECONFIG").unwrap();
        let namespace = format!("{name}-{way:?}").to_lowercase();
        let api = Api::connect(kubeconfig.as_ref()).unwrap().within(&namespace);
        install_crd();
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
            let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            api.create("persistentvolumeclaim", &json!({"metadata": {"name": claim}, "spec": spec}));
        }
        // A pod that comes before its claim is bound can be left Pending for minutes.
        if !claims.is_empty() {
            let wait = format!("-n {namespace} wait pvc --all --for=jsonpath={{.status.phase}}=Bound --timeout=1m");
            tool(Program::Kubectl, &wait);
        }
        let flags = [&format!("--namespace={namespace}"), "--webhook-url=https://127.0.0.1:0"];
        let operator = Operator::start(Path::new(&kubeconfig), &flags);
        Self { history: History::record(&api), api, way, volumes, operator }
    }

    /// Applies an example, with these replacements in its text.
    pub fn apply(&self, example: &str, replacements: &[(&str, &str)]) {
        let text = fs::read_to_string(repository(&format!("examples/{example}.yaml"))).unwrap();
        let mut text = replacements.iter().fold(text, |text, (old, new)| text.replace(old, new));
        if self.way == Way::Plain {
            text = documents(&text).into_iter().flat_map(unwrapped).map(|object| object.to_string()).collect();
        }
        run(&mut command(Program::Kubectl, &format!("apply -n {} -f -", self.api.namespace)), text).succeeds();
    }

    /// Real databases take longer than `eventually` waits.
    #[track_caller]
    pub fn await_that(&self, what: &str, mut probe: impl FnMut() -> bool) {
        let start = Instant::now();
        while !probe() {
            if start.elapsed() > Duration::from_mins(4) {
                let kubectl = |arguments| tool(Program::Kubectl, &format!("-n {} {arguments}", self.api.namespace));
                let (pods, logs) =
                    (kubectl("get pods --show-labels"), kubectl("logs -l app --prefix --tail=8 --ignore-errors"));
                let warnings = kubectl("events --types=Warning");
                panic!("gave up waiting until {what}\n{pods}\n{warnings}\n{logs}\n{}", self.operator.process.log());
            }
            sleep(Duration::from_millis(500));
        }
    }

    pub fn await_reason(&self, reason: &str, words: &str) {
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
    pub fn await_version(&self, tag: &str, reason: &str) {
        self.await_that(&format!("all pods run {tag}"), || self.count_ready(tag) == 3);
        self.await_reason(reason, "");
    }

    pub fn count_ready(&self, tag: &str) -> usize {
        let is_on_it = |pod: &&Value| pod["spec"]["containers"][0]["image"].as_str().unwrap().ends_with(tag);
        self.ready_pods("app").iter().filter(is_on_it).count()
    }

    /// The pods of a StatefulSet in the order in which they went, since the history had this length.
    pub fn replaced(&self, set: &str, since: usize) -> Vec<String> {
        self.history.replaced(&self.api, set, since)
    }

    pub fn ready_pods(&self, selector: &str) -> Vec<Value> {
        ready_pods(&self.api, selector)
    }
}

impl Drop for Site {
    /// The next database gets the machine to itself.
    fn drop(&mut self) {
        let arguments =
            format!("-n {} delete rolloutchains,statefulsets,deployments,pods --all --force", self.api.namespace);
        drop(run(&mut command(Program::Kubectl, &arguments), ""));
    }
}

/// What a Service with this selector sends clients to.
pub fn ready_pods(api: &Api, selector: &str) -> Vec<Value> {
    let mut pods = api.list(&format!("pod?labelSelector={selector}"));
    pods.retain(|pod| {
        pod["status"]["containerStatuses"][0]["ready"] == true && pod["metadata"]["deletionTimestamp"].is_null()
    });
    pods
}

pub fn address(pod: &Value) -> String {
    pod["status"]["podIP"].as_str().unwrap().into()
}

/// The same without any chain, and with every StatefulSet under RollingUpdate.
fn unwrapped(object: Value) -> Vec<Value> {
    let set = |name: &str, spec: &Value| {
        let spec = spec.clone().with("updateStrategy/type", "RollingUpdate");
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec})
    };
    let name = object["metadata"]["name"].as_str().unwrap();
    match object["kind"].as_str().unwrap() {
        "StatefulSet" => vec![set(name, &object["spec"])],
        "RolloutChain" => {
            let steps = object["spec"]["steps"].as_array().unwrap().iter().filter(|step| step["template"].is_object());
            steps
                .map(|step| set(&format!("{name}-{}", step["name"].as_str().unwrap()), &step["template"]["spec"]))
                .collect()
        }
        _ => vec![object],
    }
}

/// What a pod answers within half a second, as JSON.
pub fn curl(url: &str, arguments: &[&str]) -> Option<Value> {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--max-time", "0.5", url]).args(arguments);
    run(&mut curl, "").stdout.parse().ok()
}
