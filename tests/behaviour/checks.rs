//! Checks, against a real Prometheus.

use std::{
    fs,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use axum::{Router, http::HeaderMap};
use testbed::{Process, programs::Program, run};

use crate::prelude::*;

/// A Prometheus that scrapes `errors`, a gauge that the test sets.
pub struct Prometheus {
    process: Process,
    pub url: String,
    errors: Arc<AtomicU32>,
}

impl Prometheus {
    pub fn start(scene: &Scene, port: u16, tls: bool) -> Self {
        let errors = Arc::new(AtomicU32::new(0));
        let gauge = errors.clone();
        let target =
            testbed::serve(Router::new().fallback(async move || format!("errors {}\n", gauge.load(Ordering::Relaxed))));
        let file = |name: &str, content: Value| {
            let path = scene.cluster.file(&format!("{}-{name}", scene.namespace));
            fs::write(&path, content.to_string()).unwrap();
            path.display().to_string()
        };
        let scrape =
            json!({"job_name": "app", "scrape_interval": "200ms", "static_configs": [{"targets": [&target[7..]]}]});
        let config = file("prometheus.yaml", json!({"scrape_configs": [scrape]}));
        let web = if tls {
            json!({"tls_server_config": {"cert_file": "server.crt", "key_file": "server.key"}})
        } else {
            json!({})
        };
        let mut command = Program::Prometheus.command();
        command.args([
            "--config.file",
            &config,
            "--storage.tsdb.path",
            &format!("{config}.data"),
            "--web.config.file",
            &file("web.yaml", web),
        ]);
        let process = Process::start(
            command.arg(format!("--web.listen-address=127.0.0.1:{port}")),
            format!("{config}.log").as_ref(),
        )
        .unwrap();
        let url = format!("http{}://127.0.0.1:{port}", if tls { "s" } else { "" });
        let prometheus = Self { process, url, errors };
        prometheus.report(0);
        prometheus
    }

    /// Sets the gauge, and waits until that is scraped.
    fn report(&self, errors: u32) {
        self.errors.store(errors, Ordering::Relaxed);
        let query = format!("{}/api/v1/query?query=errors=={errors}", self.url);
        eventually("Prometheus has scraped", || {
            run(Command::new("curl").args(["--silent", "--insecure", &query]), "").stdout.contains("\"value\"")
        });
    }
}

fn scene_with(flags: &[String], mut scene: Scene) -> Scene {
    scene.flags.extend_from_slice(flags);
    scene.restart_operator();
    scene
}

pub fn watched_scene() -> (Scene, Prometheus) {
    let scene = Scene::unattended();
    let prometheus = Prometheus::start(&scene, testbed::free_port(), false);
    (scene_with(&[format!("--prometheus-url={}", prometheus.url), "--concurrency=1".into()], scene), prometheus)
}

fn checked(images: &[&str], query: &str) -> Value {
    abc(images).with("spec/steps/0/checks", json!([{"name": "errors", "query": query}]))
}

#[test]
fn a_check_must_hold_throughout_the_soak_and_its_failure_cannot_be_edited_away() {
    let (mut scene, prometheus) = watched_scene();
    // The characters of a URL's query must arrive as they are.
    let query = r#"errors{job!="a&b=c+d%"} + 1 < 5"#;
    scene.roll_out(&checked(&["v1", "v1"], query).with("spec/steps/0/soak", "1s"));

    scene.apply(&checked(&["v2", "v2"], query).with("spec/steps/0/soak", "1h"));
    scene.await_reason("Soaking", &[]);
    prometheus.errors.store(9, Ordering::Relaxed);
    scene.await_reason("CheckFailed", &["a: check errors does not hold"]);

    scene.apply(&checked(&["v2", "v3"], query));
    scene.await_reason("CheckFailed", &[]);
    prometheus.errors.store(0, Ordering::Relaxed);
    scene.restart_operator();
    scene.keeps_image("db-b", "v1");
    scene.annotate("retry", "now");
    scene.await_ready();
}

#[test]
fn a_query_that_is_wrong_fails_with_the_reason() {
    let (scene, _prometheus) = watched_scene();
    for (image, query, words) in [("v1", "sum(errors", "parse error"), ("v2", "1 < bool 0", "gives a scalar")] {
        scene.apply(&checked(&[image, image], query));
        scene.await_reason("CheckFailed", &["a: check errors is not a valid query", words]);
    }
}

#[test]
fn a_server_that_is_down_holds_the_step_until_it_is_back() {
    let port = testbed::free_port();
    let scene = scene_with(&[format!("--prometheus-url=http://127.0.0.1:{port}")], Scene::unattended());
    scene.apply(&checked(&["v1", "v1"], "vector(1)"));
    scene.await_reason("WaitingForPrometheus", &["a: check errors has no answer", "refused"]);
    scene.apply(&checked(&["v1", "v1"], "vector(1)").with("spec/steps/0/progressDeadline", "1s"));
    scene.await_reason("ProgressDeadlineExceeded", &["no answer"]);
    scene.keeps_image("db-b", "");
    let _prometheus = Prometheus::start(&scene, port, false);
    scene.await_ready();
}

#[test]
fn a_server_that_hangs_holds_up_no_other_chain() {
    let (scene, prometheus) = watched_scene();
    prometheus.process.freeze();
    // With one slot, these would take turns at keeping it for five seconds each, and for ever.
    let names: Vec<_> = (0..20).map(|number| format!("checked{number}")).collect();
    let waiting =
        chain([step("a", "v1").with_spec("replicas", 1).with("checks", json!([{"name": "up", "query": "vector(1)"}]))]);
    for name in &names {
        scene.apply(&renamed(waiting.clone(), name));
    }
    scene.await_reason_of("checked19", "WaitingForPrometheus", &["none in 5s"]);
    scene.roll_out(&abc(&["v1", "v1", "v1"]));
    prometheus.process.thaw();
    for name in &names {
        scene.await_reason_of(name, "RolledOut", &[]);
    }
}

#[test]
fn a_certificate_is_checked_against_the_ca_file() {
    let scene = Scene::unattended();
    let prometheus = Prometheus::start(&scene, testbed::free_port(), true);
    let scene = scene_with(&[format!("--prometheus-url={}", prometheus.url)], scene);
    scene.apply(&checked(&["v1"], "errors < 5"));
    scene.await_reason("WaitingForPrometheus", &["certificate"]);
    let scene = scene_with(&[format!("--prometheus-ca-file={}", scene.cluster.file("server.crt").display())], scene);
    scene.await_ready();
}

/// Prometheus itself has no bearer tokens and will not overflow on demand, so this is a gateway in its place.
#[test]
fn the_token_is_sent_to_the_urls_path_and_a_huge_reply_is_cut_off() {
    let gateway = Router::new().route(
        "/tenant/api/v1/query",
        axum::routing::post(async |headers: HeaderMap| {
            let known = headers.get("authorization").is_some_and(|token| token == "Bearer secret");
            known.then(|| " ".repeat(2 << 20)).ok_or(http::StatusCode::UNAUTHORIZED)
        }),
    );
    let scene = scene_with(&[format!("--prometheus-url={}/tenant/", testbed::serve(gateway))], Scene::unattended());
    scene.apply(&checked(&["v1"], "up"));
    scene.await_reason("WaitingForPrometheus", &["HTTP 401"]);
    let token = scene.account.with_extension("token");
    fs::write(&token, "secret\n").unwrap();
    let scene = scene_with(&[format!("--prometheus-token-file={}", token.display())], scene);
    scene.await_reason("WaitingForPrometheus", &["over 1 MiB"]);
}

#[test]
fn without_an_address_a_chain_with_checks_says_so_before_anything_is_touched() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.apply(&abc(&["v2", "v2"]).with("spec/steps/1/checks", json!([{"name": "up", "query": "up"}])));
    scene.await_reason("InvalidTemplate", &["b: ", "--prometheus-url"]);
    assert_eq!(scene.image("db-a"), "v1");
}

/// What Thanos says with a store down, as a gateway in its place.
#[test]
fn an_answer_that_is_not_whole_neither_passes_nor_rolls_back() {
    let reply = Arc::new(std::sync::Mutex::new((200, Value::Null)));
    let next = reply.clone();
    let gateway = Router::new().fallback(async move || {
        let (code, body) = next.lock().unwrap().clone();
        (http::StatusCode::from_u16(code).unwrap(), body.to_string())
    });
    let scene = scene_with(&[format!("--prometheus-url={}", testbed::serve(gateway))], Scene::unattended());
    scene.roll_out(&abc(&["v1", "v1"]));
    scene.apply(&checked(&["v2", "v2"], "up").with("spec/onFailure", "Rollback"));
    let vector = |samples: Value, warning: &str| json!({"status": "success", "data": {"resultType": "vector", "result": samples}, "warnings": [warning]});
    for (answer, words) in [
        ((422, json!({"status": "error", "errorType": "execution", "error": "store one"})), "store one"),
        ((200, vector(json!([]), "store two")), "partial: store two"),
        ((200, vector(json!([{}]), "store three")), "partial: store three"),
    ] {
        *reply.lock().unwrap() = answer;
        scene.await_reason("WaitingForPrometheus", &[words]);
    }
    scene.apply(
        &checked(&["v2", "v2"], "up").with("spec/onFailure", "Rollback").with("spec/steps/0/progressDeadline", "1s"),
    );
    scene.await_reason("ProgressDeadlineExceeded", &["store three"]);
    assert_eq!(AB.map(|set| scene.image(set)), ["v2", "v1"]);
    *reply.lock().unwrap() = (200, vector(json!([{}]), "PromQL info: metric might not be a counter"));
    scene.await_ready();
}

#[test]
fn credentials_headers_and_the_urls_query_reach_a_server_with_a_self_signed_certificate() {
    let gateway = Router::new().fallback(async |uri: http::Uri, headers: HeaderMap| {
        // "user:p@ss"
        let is_known = headers.get("authorization").is_some_and(|value| value == "Basic dXNlcjpwQHNz")
            && headers.get("x-scope-orgid").is_some_and(|value| value == "data")
            && uri == "/tenant/api/v1/query?dedup=true";
        let holds = json!({"status": "success", "data": {"resultType": "vector", "result": [{}]}});
        is_known.then(|| holds.to_string()).ok_or(http::StatusCode::UNAUTHORIZED)
    });
    let (url, certificate) = testbed::serve_tls(gateway);
    let (mut scene, directory) = (Scene::unattended(), tempfile::tempdir().unwrap());
    fs::create_dir_all(directory.path().join("headers/..data")).unwrap();
    for (name, content) in
        [("headers/X-Scope-OrgID", "data\n"), ("ca", &certificate), ("username", "user"), ("password", "p@ss\n")]
    {
        fs::write(directory.path().join(name), content).unwrap();
    }
    let flag = |flag: &str, name: &str| format!("--prometheus-{flag}={}", directory.path().join(name).display());
    scene.flags.extend([flag("ca-file", "ca"), flag("headers-dir", "headers")]);
    let url = format!("--prometheus-url={url}tenant?dedup=true");
    for (image, flags) in [
        ("v1", vec![url.replace("://", "://user:p%40ss@")]),
        ("v2", vec![url, flag("username-file", "username"), flag("password-file", "password")]),
    ] {
        scene.operator = None;
        scene.operator = Some(Operator::start(&scene.account, &[scene.flags.clone(), flags].concat()));
        scene.roll_out(&checked(&[image], "up"));
        assert!(!scene.operator().process.log().contains("ss@"));
    }
}

#[test]
fn a_check_that_can_never_fail_is_warned_of() {
    let scene = Scene::new();
    let toothless = checked(&["v1"], "errors < bool 5");
    assert!(scene.plugin("plan -f -", &toothless.to_string()).stderr.contains("can never fail"));
    scene.apply(&toothless);
    scene.await_event("CheckCannotFail", "a: check errors compares with `bool`");
}

#[test]
fn a_pod_has_its_own_check_and_so_has_a_stop() {
    let (scene, prometheus) = watched_scene();
    let check = |query: &str| json!([{"name": "errors", "query": query}]);
    let shape = |image| {
        let is_not_the_first = r#"label_replace(errors, "pod", "${POD}", "", "") unless on(pod) label_replace(errors > 0, "pod", "db-a-0", "", "")"#;
        let stop = json!([{"pods": 1, "checks": check("errors < 5")}]);
        chain([step("a", image).with("pods/checks", check(is_not_the_first)).with("canary", stop)])
    };
    scene.roll_out(&shape("v1"));
    prometheus.report(9);
    scene.apply(&shape("v2"));
    scene.await_reason("CheckFailed", &["a: stop 1 of 1 (1 pod): check errors does not hold"]);
    assert_eq!(scene.pod_images("db-a"), ["v1", "v2"]);
    prometheus.report(1);
    scene.annotate("retry", "now");
    scene.await_reason("CheckFailed", &["a: pod db-a-0: check errors does not hold", r#""pod", "db-a-0""#]);
}
