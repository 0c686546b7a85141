//! Installs the programs that the testbed uses, and links them into one directory: `cargo programs DIRECTORY`.

use std::{fs, os::unix::fs::symlink, path::Path};

use anyhow::{Context, Result};
use testbed::programs::Program::{ApiServer, ControllerManager, Etcd, Helm, Kubectl, Kubelet, Prometheus, Scheduler};

pub fn link(directory: &Path) -> Result<()> {
    fs::create_dir_all(directory)?;
    for program in [Etcd, ApiServer, ControllerManager, Scheduler, Kubelet, Kubectl, Helm, Prometheus] {
        let path = program.path()?;
        let link = directory.join(path.file_name().context("a program's path")?);
        if !link.exists() {
            symlink(&path, link)?;
        }
    }
    Ok(())
}
