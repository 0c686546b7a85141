//! What a hook can be aimed at in a pod: its containers and their named ports.

use serde::Deserialize;

use crate::resource::Json;

/// Of a pod spec.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Containers {
    containers: Vec<Container>,
    init_containers: Option<Vec<Container>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Container {
    name: String,
    image: Option<String>,
    restart_policy: Option<String>,
    ports: Option<Vec<Port>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Port {
    name: Option<String>,
    container_port: i32,
}

#[derive(Deserialize)]
struct PodTemplate {
    spec: Containers,
}

impl Containers {
    pub(crate) fn of_pod_template(template: &Json) -> Option<Self> {
        template.parse().ok().map(|PodTemplate { spec }| spec)
    }

    pub(crate) fn of_stateful_set(spec: &Json) -> Option<Self> {
        #[derive(Deserialize)]
        struct Spec {
            template: PodTemplate,
        }
        spec.parse().ok().map(|Spec { template }| template.spec)
    }

    /// Those that keep running, with the sidecars last.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.running().map(|container| container.name.as_str())
    }

    pub(crate) fn named_ports(&self) -> impl Iterator<Item = (&str, u16)> {
        let ports = self.running().flat_map(|container| container.ports.iter().flatten());
        ports.filter_map(|port| Some((port.name.as_deref()?, port.container_port.try_into().ok()?)))
    }

    pub(super) fn images(&self) -> String {
        self.containers.iter().filter_map(|container| container.image.as_deref()).collect::<Vec<_>>().join(",")
    }

    fn running(&self) -> impl Iterator<Item = &Container> {
        let is_sidecar = |init: &&Container| init.restart_policy.as_deref() == Some("Always");
        self.containers.iter().chain(self.init_containers.iter().flatten().filter(is_sidecar))
    }
}
