//! The real operator binary, as a child process with the chart's permissions.

use std::{
    env,
    io::{Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use serde_json::{Value, json};

use crate::{Cluster, Process, eventually, load};

/// One of the crate's binaries, as built along with the running test, benchmark or task, or in `TESTBED_BINARIES`.
pub fn binary(name: &str) -> PathBuf {
    if let Some(installed) = env::var_os("TESTBED_BINARIES") {
        return Path::new(&installed).join(name);
    }
    env::var_os(format!("CARGO_BIN_EXE_{name}")).map_or_else(
        || {
            let own = env::current_exe().expect("our own path");
            let mut nearby = own.ancestors().skip(1).take(2).map(|directory| directory.join(name));
            nearby.find(|file| file.is_file()).unwrap_or_else(|| panic!("{name} is not built"))
        },
        PathBuf::from,
    )
}

pub struct Operator {
    pub process: Process,
}

impl Operator {
    /// Creates a service account with exactly the rules in `deploy/`, in its namespace or in all. Returns its kubeconfig.
    pub fn account(cluster: &Cluster, namespace: &str, cluster_wide: bool) -> PathBuf {
        let rbac = load("deploy/rbac.yaml");
        let api = cluster.api.within(namespace);
        for role in rbac.iter().filter(|object| object["rules"].is_array()) {
            let kind = if cluster_wide { role["kind"].as_str().expect("a kind") } else { "Role" };
            let name = format!("{}-{namespace}", role["metadata"]["name"].as_str().expect("a name"));
            // The chart names the Lease after the namespace that is watched.
            let lease = if cluster_wide { "rolloutchain".into() } else { format!("rolloutchain-{namespace}") };
            let rules = role["rules"].to_string().replace(r#"["rolloutchain"]"#, &json!([lease]).to_string());
            let (version, rules) = (&role["apiVersion"], rules.parse::<Value>().expect("JSON"));
            api.apply(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "rules": rules}));
            api.apply(&json!({
                "apiVersion": version,
                "kind": format!("{kind}Binding"),
                "metadata": {"name": name},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": "operator", "namespace": namespace}],
            }));
        }
        let kubeconfig = cluster.account(namespace, "operator");
        let account = crate::Api::connect(&kubeconfig).expect("a valid kubeconfig");
        eventually("the roles are in force", || {
            ["chain", "lease/rolloutchain", &format!("lease/rolloutchain-{namespace}")].map(|object| {
                account.request(http::Method::GET, object, &Value::Null).err().is_none_or(|refused| refused.code == 404)
            }) == [true, cluster_wide, !cluster_wide]
        });
        kubeconfig
    }

    /// Gives that account what `deploy/` has for the webhook. Returns the flag that serves it on a free port.
    pub fn allow_webhook(cluster: &Cluster, namespace: &str, cluster_wide: bool) -> String {
        let name = if cluster_wide { "rolloutchain".into() } else { format!("rolloutchain-{namespace}") };
        let api = cluster.api.within(namespace);
        for object in load("deploy/webhook.yaml").into_iter().filter(|object| object["kind"] != "Service") {
            let renamed = object
                .to_string()
                .replace(
                    r#""name":"rolloutchain","namespace":"rolloutchain""#,
                    r#""name":"operator","namespace":"HOME""#,
                )
                .replace(r#""namespace":"rolloutchain""#, r#""namespace":"HOME""#)
                .replace(r#""rolloutchain"#, &format!(r#""{name}"#))
                .replace("HOME", namespace);
            api.apply(&renamed.parse().expect("JSON"));
        }
        let account = crate::Api::connect(&cluster.account(namespace, "operator")).expect("a valid kubeconfig");
        eventually("the webhook's roles are in force", || {
            [format!("secret/{name}-webhook"), format!("mutatingwebhookconfiguration/{name}")]
                .iter()
                .all(|object| account.request(http::Method::GET, object, &Value::Null).is_ok())
        });
        "--webhook-url=https://127.0.0.1:0".into()
    }

    /// Starts it without waiting. Its log goes beside its kubeconfig.
    pub fn spawn(kubeconfig: &Path, flags: &[impl AsRef<str>]) -> Self {
        Self::spawn_program(&binary("rolloutchain-operator"), kubeconfig, flags, &[])
    }

    /// The same for any build of it, with these environment variables.
    pub fn spawn_program(
        program: &Path,
        kubeconfig: &Path,
        flags: &[impl AsRef<str>],
        variables: &[(&str, &str)],
    ) -> Self {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let log = kubeconfig.with_extension(format!("{}.log", STARTED.fetch_add(1, Ordering::Relaxed)));
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("KUBECONFIG", kubeconfig)
            .envs(variables.iter().copied())
            .args(["--listen=127.0.0.1:0", "--log-format=json"]);
        Self {
            process: Process::start(command.args(flags.iter().map(AsRef::as_ref)), &log).expect("the operator starts"),
        }
    }

    /// Starts it and waits until it is ready.
    pub fn start(kubeconfig: &Path, flags: &[impl AsRef<str>]) -> Self {
        let mut operator = Self::spawn(kubeconfig, flags);
        eventually("the operator is ready", || {
            assert!(operator.process.ended().is_none(), "the operator has ended:\n{}", operator.process.log());
            operator.http("/readyz").is_some_and(|(code, _)| code == 200)
        });
        operator
    }

    pub fn address(&self) -> Option<String> {
        let first: Value = self.process.log().lines().next()?.parse().ok()?;
        Some(first["address"].as_str()?.into())
    }

    /// The status and body of a GET.
    pub fn http(&self, path: &str) -> Option<(u16, String)> {
        let mut socket = TcpStream::connect(self.address()?).ok()?;
        write!(socket, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
        let mut reply = String::new();
        socket.read_to_string(&mut reply).ok()?;
        Some((reply.split(' ').nth(1)?.parse().ok()?, reply.split_once("\r\n\r\n")?.1.into()))
    }

    pub fn metrics(&self) -> String {
        self.http("/metrics").expect("the metrics are served").1
    }

    /// The sum of the series whose lines start with `prefix`.
    pub fn metric(&self, prefix: &str) -> f64 {
        let metrics = self.metrics();
        metrics
            .lines()
            .filter(|line| line.starts_with(prefix))
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .sum()
    }

    pub fn is_leading(&self) -> bool {
        self.metric("rolloutchain_leader ") > 0.0
    }
}
