//! Building chains and StatefulSets for tests.

use serde_json::{Value, json};

/// Deep changes to an object, in a chain of calls.
pub trait With {
    /// Sets the value at a path such as `spec/steps/1/soak`, creating objects on the way. Null removes it.
    #[must_use]
    fn with(self, path: &str, value: impl Into<Value>) -> Self;

    /// The same, from a step's StatefulSet spec.
    #[must_use]
    fn with_spec(self, path: &str, value: impl Into<Value>) -> Self;
}

impl With for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        let (parents, last) = path.rsplit_once('/').unwrap_or(("", path));
        let parent = parents.split_terminator('/').fold(&mut self, enter);
        match (value.into(), parent) {
            (Value::Null, Value::Object(parent)) => drop(parent.remove(last)),
            (value, parent) => *enter(parent, last) = value,
        }
        self
    }

    fn with_spec(self, path: &str, value: impl Into<Value>) -> Self {
        self.with(&format!("template/spec/{path}"), value)
    }
}

fn enter<'a>(node: &'a mut Value, key: &str) -> &'a mut Value {
    match key.parse::<usize>() {
        Ok(index) => &mut node[index],
        Err(_) => &mut node[key],
    }
}

/// The path from a StatefulSet spec to its container.
pub const CONTAINER: &str = "template/spec/containers/0";

/// A step of two pods.
pub fn step(name: &str, image: &str) -> Value {
    let labels = json!({"app": name});
    json!({"name": name, "template": {"spec": {
        "replicas": 2,
        "serviceName": name,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": image}]}},
    }}})
}

/// The same step under OnDelete.
pub fn on_delete(step: Value) -> Value {
    step.with_spec("updateStrategy/type", "OnDelete")
}

/// The chain `db`.
pub fn chain(steps: impl IntoIterator<Item = Value>) -> Value {
    let steps = Value::from_iter(steps);
    json!({"apiVersion": "rolloutchain.dev/v1alpha1", "kind": "RolloutChain", "metadata": {"name": "db"}, "spec": {"steps": steps}})
}

/// The chain `db`, with steps `a`, `b` and so on that run these images.
pub fn abc(images: &[&str]) -> Value {
    chain(('a'..).zip(images).map(|(name, image)| step(&name.to_string(), image)))
}

/// The chain `db`, whose steps refer to the StatefulSets `db-<step>`.
pub fn referring(steps: &[&str]) -> Value {
    let step = |name| json!({"name": name, "workloadRef": {"name": format!("db-{name}")}});
    chain(steps.iter().map(step)).with("spec/settle", "1s")
}

/// A chain under another name, with selectors of its own so that it can share a namespace.
pub fn renamed(chain: Value, name: &str) -> Value {
    let steps = chain["spec"]["steps"].as_array().into_iter().flatten().map(|step| {
        step.clone().with_spec("selector/matchLabels/chain", name).with_spec("template/metadata/labels/chain", name)
    });
    let steps: Value = steps.collect();
    chain.with("metadata/name", name).with("spec/steps", steps)
}

/// The plain StatefulSet that a step of `db` stands for.
pub fn stateful_set(step: &Value) -> Value {
    let name = format!("db-{}", step["name"].as_str().expect("a name"));
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": step["template"]["spec"]})
}

/// A list of one volume claim template.
pub fn claims(size: &str) -> Value {
    json!([{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}}])
}

/// A hook's Job spec.
pub fn hook(image: &str) -> Value {
    json!({"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "hook", "image": image}]}}})
}
