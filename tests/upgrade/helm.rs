//! Helm upgrades the chart of each release to today's, with its CRD and its roles, in the middle of a rollout.

use serde_json::{Value, json};
use testbed::{Api, Cluster, Operator, Scene, chains::*, eventually, programs::Program, repository, run};

use crate::{OPERATORS, RELEASES, V0_2, finishes, hooked};

const CRD: &str = "customresourcedefinition/rolloutchains.rolloutchain.dev";

#[test]
fn from_the_chart_of_each_release() {
    for release in RELEASES {
        let (program, cluster) = (&OPERATORS[&release], &*Box::leak(Box::new(Cluster::start().unwrap())));
        let [templates, references] = [(); 2].map(|()| Scene::on(cluster));
        let helm = |verb: &str, chart: &std::path::Path, option: &str| {
            let mut helm = Program::Helm.command();
            helm.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", cluster.file("home"));
            run(helm.args([verb, "rolloutchain", "--namespace=default", option]).arg(chart), "").succeeds();
        };
        templates.delete(CRD);
        templates.await_gone(CRD);
        helm("install", &program.with_extension("source").join("charts/rolloutchain"), "--set=concurrency=8");
        // No container runs here, so the operator runs beside the cluster, as the chart's account.
        let account = cluster.account("default", "rolloutchain");
        let as_operator = Api::connect(&account).unwrap();
        eventually("the chart is in force", || as_operator.request(http::Method::GET, "chain", &Value::Null).is_ok());
        let old = Operator::spawn_program(program, &account, &[""; 0], &[]);

        templates.roll_out(&abc(&["v1", "v1"]));
        templates.hold("db-a-0");
        templates.apply(&hooked(&["v2", "v2"]));
        templates.await_pod("db-a-0", "v2", false);
        let write = |image| ["a", "b"].map(|name| references.apply(&stateful_set(&step(name, image))));
        let since = (release == V0_2).then(|| {
            write("v1");
            references.roll_out(&referring(&["a", "b"]));
            let since = references.history().len();
            references.hold("db-a-0");
            write("v2");
            references.await_pod("db-a-0", "v2", false);
            since
        });

        helm("upgrade", &repository("charts/rolloutchain"), "--reset-then-reuse-values");
        assert!(cluster.api.get("deployment/rolloutchain").to_string().contains("--concurrency=8"));
        assert!(cluster.api.list("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies").is_empty());
        eventually("the new roles are in force", || {
            as_operator.request(http::Method::GET, "secret/rolloutchain-webhook", &Value::Null).is_ok()
        });
        drop(old);
        let _new = Operator::start(&account, &["--webhook-url=https://127.0.0.1:0"]);
        finishes(&templates);
        if let Some(since) = since {
            references.heal();
            references.await_pod("db-b-0", "v2", true);
            references.await_ready();
            references.assert_pods_in_order(&["db-a", "db-b"], "v2", since);
            assert_eq!(["db-a", "db-b"].map(|set| references.replacements(set, since).0.len()), [2, 2]);
            let default = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 0}});
            for set in references.list("statefulset") {
                assert_eq!(
                    set["spec"]["updateStrategy"].clone().with("rollingUpdate/maxUnavailable", Value::Null),
                    default
                );
            }
        }
    }
}
