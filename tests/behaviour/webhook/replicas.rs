//! Replicas come and go and the key changes, while an owner writes one template after another.

use k8s_openapi::ByteString;
use testbed::{Balancer, Fault, Proxy, free_port, under_writes};

use crate::{
    prelude::*,
    references::{ab, write},
};

pub struct Replicas {
    pub scene: Scene,
    pub balancer: Balancer,
}

impl Replicas {
    pub fn new() -> Self {
        let (mut scene, balancer) = (Scene::unattended(), Balancer::start());
        Operator::allow_webhook(scene.cluster, &scene.namespace, false);
        scene.flags.extend(["--leader-elect".into(), format!("--webhook-url=https://127.0.0.1:{}", balancer.port)]);
        Self { scene, balancer }
    }

    /// As in a Deployment, it gets requests once it is ready, beside these others.
    pub fn start(&self, others: &[u16]) -> (Operator, u16) {
        let port = free_port();
        let flags = [self.scene.flags.clone(), vec![format!("--webhook-listen=127.0.0.1:{port}")]].concat();
        let operator = Operator::spawn(&self.scene.account, &flags);
        eventually("it is ready", || operator.http("/readyz?exclude=webhook").is_some_and(|(code, _)| code == 200));
        self.balancer.send_to(&[others, &[port]].concat());
        (operator, port)
    }

    /// Gives a standby, which serves the webhook throughout, and a scene for the replica that is killed. That takes no Lease,
    /// so that the next can act at once. With `is_serving` it gets requests too.
    pub fn with_one_to_kill(&self, is_serving: bool) -> (Operator, Scene, Proxy) {
        keep_the_lease(&self.scene);
        let (standby, standby_port) = self.start(&[]);
        let (port, proxy) = (free_port(), Proxy::start(&self.scene.account));
        let mut killed = Scene::on_the_same_namespace(&self.scene);
        killed.account.clone_from(&proxy.kubeconfig);
        killed.flags.retain(|flag| flag != "--leader-elect");
        killed.flags.push(format!("--webhook-listen=127.0.0.1:{port}"));
        if is_serving {
            self.balancer.send_to(&[standby_port, port]);
        }
        (standby, killed, proxy)
    }

    fn roll_out(&self) {
        write(&self.scene, &["a", "b"], "v1");
        self.scene.roll_out(&ab());
    }

    fn authorities(&self) -> String {
        let bundle = self.scene.get(&self.scene.registration())["webhooks"][1]["clientConfig"]["caBundle"].take();
        String::from_utf8(serde_json::from_value::<ByteString>(bundle).unwrap().0).unwrap()
    }

    fn secret(&self) -> String {
        format!("secret/rolloutchain-{}-webhook", self.scene.namespace)
    }
}

/// So that every replica with `--leader-elect` stands by.
pub fn keep_the_lease(scene: &Scene) {
    let lease = json!({"holderIdentity": "another", "leaseDurationSeconds": 36_000});
    scene.create("lease", &json!({"metadata": {"name": format!("rolloutchain-{}", scene.namespace)}, "spec": lease}));
}

#[test]
fn no_write_fails_or_gets_through_unheld_during_an_upgrade_and_a_failover() {
    let replicas = Replicas::new();
    let (mut old, old_port) = replicas.start(&[]);
    replicas.roll_out();
    let mut new = None;
    under_writes(&replicas.scene, || {
        let (operator, port) = replicas.start(&[old_port]);
        replicas.balancer.send_to(&[port]);
        assert!(old.process.terminate().success());
        eventually("the new one has the webhook in force", || operator.metric("rolloutchain_webhook_in_force") > 0.0);
        new = Some(operator);
    });
    assert!(new.unwrap().metric(r#"rolloutchain_admissions_total{result="held"}"#) > 0.0);
}

#[test]
fn no_write_fails_while_the_key_is_rotated() {
    let replicas = Replicas::new();
    let (first, port) = replicas.start(&[]);
    let (second, _) = replicas.start(&[port]);
    replicas.roll_out();
    let before = replicas.authorities();
    under_writes(&replicas.scene, || {
        replicas.scene.patch(&replicas.secret(), &json!({"data": null}));
        eventually("both have the new key", || {
            [&first, &second].iter().all(|one| one.process.log().contains("has a new key"))
        });
        eventually("the old one is no longer trusted", || !replicas.authorities().contains(&before));
    });
    under_writes(&replicas.scene, || {});
}

/// Ours never expire, but a registration may come from a backup or another tool.
#[test]
fn an_authority_that_has_expired_or_is_about_to_is_replaced() {
    let replicas = Replicas::new();
    let _operator = replicas.start(&[]);
    replicas.roll_out();
    let key =
        serde_json::from_value::<ByteString>(replicas.scene.get(&replicas.secret())["data"]["ca.key"].take()).unwrap();
    let key = rcgen::KeyPair::from_pem(str::from_utf8(&key.0).unwrap()).unwrap();
    let (ours, now) = (replicas.authorities(), std::time::SystemTime::now());
    let trust_until = |end: std::time::SystemTime| {
        let mut authority = rcgen::CertificateParams::default();
        authority.distinguished_name.push(rcgen::DnType::CommonName, "rolloutchain-webhook-ca");
        (authority.is_ca, authority.not_after) = (rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained), end.into());
        let bundle = ByteString(authority.self_signed(&key).unwrap().pem().into());
        let patch = json!([{"op": "replace", "path": "/webhooks/1/clientConfig/caBundle", "value": bundle}]);
        replicas.scene.patch(&replicas.scene.registration(), &patch);
        eventually("ours is back", || replicas.authorities() == ours);
    };
    let minutes = std::time::Duration::from_mins(5);
    under_writes(&replicas.scene, || trust_until(now + minutes));
    trust_until(now - minutes);
    eventually("a write is taken again", || replicas.scene.try_apply(&stateful_set(&step("b", "v2"))).is_ok());
}

/// As the admissions enforcer of AKS does, unless it is told not to.
#[test]
fn a_registration_that_someone_keeps_changing_is_put_back_less_and_less_often() {
    let scene = Scene::admitting();
    let read = || scene.get(&scene.registration());
    assert_eq!(read()["metadata"]["annotations"]["admissions.enforcer/disabled"], "true");
    let mut edits = 0;
    stays("it is put back only a few times", || {
        if read()["webhooks"][1]["timeoutSeconds"] != 29 {
            let edit = json!([{"op": "replace", "path": "/webhooks/1/timeoutSeconds", "value": 29}]);
            scene.patch(&scene.registration(), &edit);
            edits += 1;
        }
        edits <= 8
    });
    eventually("it is put back", || read()["webhooks"][1]["timeoutSeconds"] != 29);
}

#[test]
fn a_key_that_could_not_be_stored_is_stored_later() {
    let (mut scene, proxy) = Scene::proxied();
    scene.allow_webhook();
    scene.restart_operator();
    let secret = format!("secret/rolloutchain-{}-webhook", scene.namespace);
    proxy.inject(|method, uri| (method == "PATCH" && uri.contains("/secrets/")).then_some(Fault::Refuse(500)));
    scene.patch(&secret, &json!({"data": null}));
    eventually("it has failed", || scene.operator().process.log().contains("keeps its key"));
    proxy.heal();
    eventually("there is a new key", || !scene.get(&secret)["data"].is_null());
}
