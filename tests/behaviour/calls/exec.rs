//! Who may write an `exec` hook, and what keeps one from running. `tests/e2e` runs them.

use testbed::Api;

use super::hooked;
use crate::prelude::*;

fn exec(container: Option<&str>) -> Value {
    json!({"before": {"exec": {"command": ["true"]}}}).with("before/exec/container", container)
}

#[test]
fn a_missing_permission_container_or_webhook_stalls_before_any_pod_goes() {
    let mut scene = Scene::with(&hooked("v1", &exec(None)));
    let pods = scene.uids("pod");
    scene.apply(&hooked("v2", &exec(None)));
    scene.await_reason("InvalidTemplate", &["pods.before", "rbac.exec"]);
    scene.allow("rbac.exec", "create pods --subresource=exec");
    scene.apply(&hooked("v2", &exec(Some("vault"))));
    scene.await_reason("InvalidTemplate", &["no container vault to run in; name one of [main]"]);
    scene.flags.retain(|flag| !flag.starts_with("--webhook"));
    scene.request(http::Method::DELETE, &scene.registration(), &Value::Null).ok();
    scene.restart_operator();
    scene.apply(&hooked("v2", &exec(Some("main"))));
    scene.await_reason("CannotHold", &["exec needs the webhook"]);
    assert_eq!((scene.image("db-a"), scene.uids("pod")), ("v1".into(), pods));
}

#[test]
fn only_someone_who_may_exec_writes_one_or_aims_it_elsewhere_even_with_no_operator() {
    let mut scene = Scene::admitting();
    let grant = |scene: &Scene, name: &str, rule: &str| {
        scene.kubectl(&format!("create role {name} {rule}"), "").succeeds();
        let account = format!("--serviceaccount={}:author", scene.namespace);
        scene.kubectl(&format!("create rolebinding {name} --role={name} {account}"), "").succeeds();
    };
    grant(&scene, "chains", "--verb=* --resource=rolloutchains.rolloutchain.dev");
    let author = Api::connect(&scene.cluster.account(&scene.namespace, "author")).unwrap();
    let plain = hooked("v1", &json!({"after": hook("v1"), "before": null})).with("spec/suspend", true);
    let with_exec = hooked("v1", &exec(None)).with("spec/suspend", true);
    eventually("the role is in force", || author.try_apply(&renamed(plain.clone(), "plain")).is_ok());
    let refused = author.try_apply(&with_exec).unwrap_err();
    assert!(refused.code == 403 && refused.message.contains("the right to create pods/exec"), "{refused:?}");
    assert_eq!(author.try_apply(&plain.clone().with("spec/steps", Value::Null)).unwrap_err().code, 422);

    scene.apply(&with_exec);
    scene.operator = None;
    let step = |path: &str, value: Value| with_exec.clone().with(&format!("spec/steps/0/{path}"), value);
    for forbidden in [
        renamed(with_exec.clone(), "new"),
        step("pods/before/exec/command", json!(["id"])),
        step("pods/before/exec/container", json!("other")),
        step("pods/onStart/exec/command", json!(["true"])),
        step("template/metadata/name", json!("vault")),
        step("name", json!("vault")),
        step("workloadRef/name", json!("vault")),
        with_exec.clone().with("spec/adopt", true),
    ] {
        let refused = author.try_apply(&forbidden).unwrap_err();
        assert!(refused.message.contains("exec-needs-the-right-to-exec"), "{forbidden}: {refused:?}");
    }
    author.apply(&step("soak", json!("1m")).with(&format!("spec/steps/0/template/spec/{CONTAINER}/image"), "v2"));

    grant(&scene, "exec", "--verb=create --resource=pods/exec");
    eventually("with the right it works", || author.try_apply(&renamed(with_exec.clone(), "new")).is_ok());
}
