//! Running kubectl, Helm and the plugin in a scene.

use std::process::Command;

use serde_json::{Value, json};

use super::Scene;
use crate::{Output, binary, documents, eventually, programs::Program, repository, run};

impl Scene {
    /// Gives a command the administrator's kubeconfig, with this namespace as its default.
    pub fn aim<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let path = self.cluster.file(&format!("{}.kubeconfig", self.namespace));
        if !path.exists() {
            let config = std::fs::read_to_string(self.cluster.kubeconfig()).expect("the kubeconfig");
            std::fs::write(&path, config.replace("\"default\"", &json!(self.namespace).to_string())).expect("a copy");
        }
        let home = self.cluster.file(&format!("{}-home", self.namespace));
        for variable in ["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"] {
            command.env(variable, &home);
        }
        command.env("KUBECONFIG", path)
    }

    /// Runs kubectl with these space-separated arguments.
    pub fn kubectl(&self, arguments: &str, input: &str) -> Output {
        run(self.aim(&mut Program::Kubectl.command()).args(arguments.split(' ')), input)
    }

    /// Gives the operator the rules that a value of the chart adds, which let it do this.
    pub fn allow(&self, value: &str, what: &str) {
        let arguments = [format!("--set={value}=true"), "--show-only=templates/rbac.yaml".into()];
        let mut helm = Program::Helm.command();
        let rbac = run(self.aim(&mut helm).arg("template").arg(repository("charts/rolloutchain")).args(arguments), "");
        let mut role =
            documents(&rbac.ok()).into_iter().find(|object| object["kind"] == "ClusterRole").expect("a role");
        self.patch(&format!("role/rolloutchain-{}", self.namespace), &json!({"rules": role["rules"].take()}));
        let account = format!("--as=system:serviceaccount:{}:operator", self.namespace);
        eventually("the role is in force", || {
            self.kubectl(&format!("auth can-i {what} {account}"), "").code == Some(0)
        });
    }

    /// Runs our kubectl plugin in the same way.
    pub fn plugin(&self, arguments: &str, input: &str) -> Output {
        run(self.aim(&mut Command::new(binary("kubectl-rolloutchain"))).args(arguments.split(' ')), input)
    }

    /// The objects in these manifests, as kubectl reads them.
    pub fn read(&self, manifests: &str) -> Vec<Value> {
        let json = self.kubectl("patch --local --type=merge --patch={} --output=json --filename=-", manifests).ok();
        serde_json::Deserializer::from_str(&json).into_iter().collect::<Result<_, _>>().expect("JSON")
    }
}
