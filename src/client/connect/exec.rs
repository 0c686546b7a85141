//! Running a kubeconfig's credential plugin.

use std::{io::IsTerminal, path::PathBuf, process::Stdio};

use base64::prelude::*;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;
use tower::BoxError;

use super::{credentials::Grant, kubeconfig::Cluster};
use crate::{
    client::transport::{Identity, bearer},
    yaml,
};

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Exec {
    pub command: PathBuf,
    api_version: String,
    args: Option<Vec<String>>,
    env: Option<Vec<Variable>>,
    install_hint: Option<String>,
    interactive_mode: Option<String>,
    provide_cluster_info: Option<bool>,
    #[serde(skip)]
    cluster: Option<Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Variable {
    name: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl Exec {
    /// Adds what the plugin has asked to be told of the cluster.
    pub fn for_cluster(mut self, cluster: &Cluster) -> Result<Self, BoxError> {
        if self.provide_cluster_info == Some(true) {
            let is_for_plugin =
                |entry: &&Value| yaml::text(entry, "/name") == Some("client.authentication.k8s.io/exec");
            self.cluster = Some(json!({
                "server": cluster.server,
                "tls-server-name": cluster.tls_server_name,
                "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
                "certificate-authority-data": cluster.authorities()?.map(|pem| BASE64_STANDARD.encode(pem)),
                "proxy-url": cluster.proxy_url,
                "config": cluster.extensions.iter().find(is_for_plugin).and_then(|entry| entry.get("extension")),
            }));
        }
        Ok(self)
    }

    /// A certificate goes into `identity`.
    pub async fn run(&self, identity: &Identity) -> Result<Grant, BoxError> {
        let failed = |why: String| format!("the credential plugin {} {why}", self.command.display());
        let interactive = self.interactive_mode.as_deref() != Some("Never") && std::io::stdin().is_terminal();
        let spec = json!({"interactive": interactive, "cluster": self.cluster});
        let request = json!({"apiVersion": self.api_version, "kind": "ExecCredential", "spec": spec});
        let hint = self.install_hint.as_ref().map(|hint| format!(". {hint}")).unwrap_or_default();
        let output = Command::new(&self.command)
            .args(self.args.iter().flatten())
            .envs(self.env.iter().flatten().map(|variable| (&variable.name, &variable.value)))
            .env("KUBERNETES_EXEC_INFO", request.to_string())
            .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| failed(format!("cannot be started: {error}{hint}")))?
            .wait_with_output()
            .await?;
        if !output.status.success() {
            return Err(failed(format!("failed with {}", output.status)).into());
        }
        // The output is a secret, so no error quotes it.
        let reply = yaml::first_document(&String::from_utf8_lossy(&output.stdout));
        let credential = reply.and_then(|reply| Credential::deserialize(reply.get("status")?).ok());
        let credential = credential.ok_or_else(|| failed("printed no ExecCredential".into()))?;
        let [token, chain, key] = [credential.token, credential.client_certificate_data, credential.client_key_data]
            .map(|text| text.filter(|text| !text.is_empty()));
        if let Some((chain, key)) = chain.zip(key) {
            identity.set(chain.as_bytes(), key.as_bytes())?;
        }
        Ok(Grant { authorization: token.as_deref().map(bearer).transpose()?, expires: credential.expiration_timestamp })
    }
}
