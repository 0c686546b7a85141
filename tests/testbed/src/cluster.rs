//! Starting etcd, the API server and the controller manager.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    Api, History, Kubelet, Request,
    audit::AuditLog,
    eventually, load,
    process::{Janitor, Process, free_port},
    programs::{Installer, Program},
};

/// Left out are those that would miss the node, which exists only as a name.
const CONTROLLERS: &str = "statefulset,deployment,replicaset,job,disruption,garbagecollector,namespace,serviceaccount,resourcequota,pvc-protection,clusterrole-aggregation";

/// A running control plane with the CRD installed. It goes, with its files, when dropped or when the process ends.
pub struct Cluster {
    pub api: Api,
    pub kubelet: Kubelet,
    pub history: History,
    controller_manager: Mutex<(Command, Process)>,
    api_server: Mutex<(Command, Option<Process>)>,
    audit: Mutex<AuditLog>,
    etcd: Process,
    server: String,
    directory: PathBuf,
    _janitor: Janitor,
}

impl Cluster {
    pub fn start() -> Result<Self> {
        Self::start_with(None, &std::env::var("TESTBED_FEATURE_GATES").unwrap_or_default())
    }

    /// With another version of Kubernetes than the usual one, or with `--feature-gates`.
    pub fn start_with(version: Option<&str>, feature_gates: &str) -> Result<Self> {
        let [etcd, api_server, controller_manager] = programs(version)?;
        let feature_gates = format!("--feature-gates={feature_gates}");
        let directory = tempfile::Builder::new().prefix("rolloutchain-").tempdir()?.keep();
        // The second try is for files that the programs wrote while they were being killed.
        let janitor = Janitor::start(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, &directory.to_string_lossy())?;
        let [etcd_url, peer_url] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let port = free_port();
        let server = format!("https://127.0.0.1:{port}");
        write_credentials(&directory, &server)?;

        let mut etcd = Command::new(etcd);
        etcd.current_dir(&directory).args(["--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=warn"]);
        // Before 3.5, etcd starts on arm64 only when told to.
        etcd.envs(cfg!(target_arch = "aarch64").then_some(("ETCD_UNSUPPORTED_ARCH", "arm64")));
        etcd.args([
            "--listen-client-urls",
            &etcd_url,
            "--advertise-client-urls",
            &etcd_url,
            "--listen-peer-urls",
            &peer_url,
        ]);
        let etcd = Process::start(&mut etcd, &directory.join("etcd.log"))?;

        let mut command = Command::new(api_server);
        command
            .current_dir(&directory)
            .args([&format!("--etcd-servers={etcd_url}"), &format!("--secure-port={port}"), &feature_gates])
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                // It costs a tenth of the API server's time. The proxy gives the tests their 429s.
                "--enable-priority-and-fairness=false",
                "--tls-cert-file=server.crt",
                "--tls-private-key-file=server.key",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
                "--service-account-key-file=accounts.key",
                "--service-account-signing-key-file=accounts.key",
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-cluster-ip-range=10.96.0.0/16",
                "--audit-policy-file=audit.json",
                "--audit-log-path=audit.log",
                "--audit-log-maxsize=4096",
            ]);
        let api = Api::connect(&directory.join("kubeconfig"))?;
        let api_server = start_api_server(&mut command, &directory, &api)?;

        // Before the garbage collector starts, or it would not know the kind for half a minute.
        api.apply(&load("crds/rolloutchains.yaml")[0]);
        eventually("the CRD is served", || api.exists("chain") && api.exists("/apis/rolloutchain.dev/v1alpha1"));
        let mut manager = Command::new(controller_manager);
        manager.current_dir(&directory).args([format!("--controllers={CONTROLLERS}"), feature_gates]);
        manager.args([
            "--kubeconfig=kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=2000",
            "--kube-api-burst=2000",
        ]);
        let controller_manager = Process::start(&mut manager, &directory.join("controller-manager.log"))?;
        eventually("the controller manager runs", || api.exists("serviceaccount/default"));

        let history = History::record(&api);
        let kubelet = Kubelet::start(&api);
        let api_server = Mutex::new((command, Some(api_server)));
        let controller_manager = Mutex::new((manager, controller_manager));
        let audit = Mutex::new(AuditLog::open(&directory.join("audit.log"))?);
        Ok(Self {
            api,
            kubelet,
            history,
            controller_manager,
            api_server,
            audit,
            etcd,
            server,
            directory,
            _janitor: janitor,
        })
    }

    /// A place for files that goes with the cluster.
    pub fn file(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.file("kubeconfig")
    }

    /// Creates a namespace in which pods can run.
    pub fn namespace(&self, name: &str) -> Api {
        self.api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let api = self.api.within(name);
        eventually("the namespace has its service account", || api.exists("serviceaccount/default"));
        api
    }

    /// Creates a service account with no rights, and returns its kubeconfig.
    pub fn account(&self, namespace: &str, name: &str) -> PathBuf {
        let api = self.api.within(namespace);
        api.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}));
        let reply =
            api.create(&format!("serviceaccount/{name}/token"), &json!({"spec": {"expirationSeconds": 86400 * 30}}));
        let path = self.file(&format!("{namespace}-{name}.kubeconfig"));
        let config = kubeconfig(&self.server, reply["status"]["token"].as_str().expect("a token"), namespace);
        fs::write(&path, config.to_string()).expect("the kubeconfig is written");
        path
    }

    /// What the service accounts of a namespace have asked for. A watch appears when it starts.
    pub fn requests(&self, namespace: &str) -> Vec<Request> {
        self.audit.lock().of(namespace)
    }

    /// The control plane's programs, each with its process id.
    pub fn processes(&self) -> Vec<(&'static str, u32)> {
        let api_server = self.api_server.lock().1.as_ref().map(|process| ("API server", process.id()));
        let others = [("etcd", self.etcd.id()), ("controller manager", self.controller_manager.lock().1.id())];
        api_server.into_iter().chain(others).collect()
    }

    /// Stops the controllers, so that every status stays as it is.
    pub fn freeze_controllers(&self) {
        self.controller_manager.lock().1.freeze();
    }

    pub fn thaw_controllers(&self) {
        self.controller_manager.lock().1.thaw();
    }

    /// Replaces the API server and then the controller manager with this version's, over the same etcd.
    pub fn upgrade(&self, version: &str) -> Result<()> {
        let [_, api_server, controller_manager] = programs(Some(version))?;
        let run_instead = |program: PathBuf, command: &mut Command| {
            let mut new = Command::new(program);
            new.current_dir(&self.directory).args(command.get_args());
            *command = new;
        };
        run_instead(api_server, &mut self.api_server.lock().0);
        self.restart_api_server()?;
        let (command, process) = &mut *self.controller_manager.lock();
        run_instead(controller_manager, command);
        *process = Process::start(command, &self.directory.join("controller-manager.log"))?;
        Ok(())
    }

    /// Kills the API server, and returns once a new one is ready.
    pub fn restart_api_server(&self) -> Result<()> {
        let (command, process) = &mut *self.api_server.lock();
        *process = None;
        *process = Some(start_api_server(command, &self.directory, &self.api)?);
        Ok(())
    }
}

fn programs(version: Option<&str>) -> Result<[PathBuf; 3]> {
    let mut installer = Installer::from_env()?;
    installer.kubernetes = version.map(Into::into).or(installer.kubernetes);
    Ok([
        installer.find(Program::Etcd)?,
        installer.find(Program::ApiServer)?,
        installer.find(Program::ControllerManager)?,
    ])
}

fn start_api_server(command: &mut Command, directory: &Path, api: &Api) -> Result<Process> {
    let mut process = Process::start(command, &directory.join("api-server.log"))?;
    let start = Instant::now();
    while api.request(Method::GET, "/readyz", &Value::Null).is_err() {
        if process.ended().is_some() || start.elapsed() > Duration::from_mins(2) {
            bail!(
                "the API server did not start:\n{}{}",
                fs::read_to_string(directory.join("etcd.log"))?,
                process.log()
            );
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(process)
}

fn write_credentials(directory: &Path, server: &str) -> Result<()> {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let token = format!("{:x}", Sha256::digest(rcgen::KeyPair::generate()?.serialize_der()));
    let audit = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
    });
    for (name, content) in [
        ("server.crt", certified.cert.pem()),
        ("server.key", certified.signing_key.serialize_pem()),
        ("accounts.key", rcgen::KeyPair::generate().map(|key| key.serialize_pem() + &key.public_key_pem())?),
        ("tokens.csv", format!("{token},admin,1,system:masters\n")),
        ("kubeconfig", kubeconfig(server, &token, "default").to_string()),
        ("audit.json", audit.to_string()),
    ] {
        fs::write(directory.join(name), content)?;
    }
    Ok(())
}

/// A kubeconfig for a file in the cluster's directory.
pub(crate) fn kubeconfig(server: &str, token: &str, namespace: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "local", "cluster": {"server": server, "certificate-authority": "server.crt"}}],
        "users": [{"name": "user", "user": {"token": token}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "user", "namespace": namespace}}],
        "current-context": "local",
    })
}
