//! Tests on the node that `tests/e2e/run` starts, with a real kubelet and real containers.

mod databases;
mod drains;
mod etcd;
mod installation;
mod patroni;
mod recipes;
mod release;
mod site;
mod writer;

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use testbed::{programs::Program, repository, run};

/// One of the files that the script has built or fetched.
fn fetched(name: &str) -> PathBuf {
    Path::new(&env::var("IMAGES").expect("run this through tests/e2e/run")).join(name)
}

fn command(program: Program, arguments: &str) -> Command {
    let mut command = program.command();
    let kubeconfig = env::var("KUBECONFIG").unwrap();
    command.env("HOME", Path::new(&kubeconfig).with_extension("home")).env("KUBECONFIG", kubeconfig);
    command.args(arguments.split(' '));
    command
}

fn tool(program: Program, arguments: &str) -> String {
    run(&mut command(program, arguments), "").ok()
}

fn install_crd() {
    tool(Program::Kubectl, &format!("apply --server-side -f {}", repository("crds").display()));
    tool(Program::Kubectl, "wait crd/rolloutchains.rolloutchain.dev --for=condition=Established");
}

fn ctr(arguments: &str) {
    run(Command::new("ctr").args(["--namespace", "k8s.io"]).args(arguments.split(' ')), "").succeeds();
}

fn import(arguments: &str) {
    ctr(&format!("images {arguments}"));
}
