//! Connecting, as kubectl does, to an API server that may be busy or may stop taking the credentials.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::Command,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use axum::Router;
use base64::prelude::*;
use http::{HeaderMap, StatusCode};
use testbed::{Output, Proxy, binary, programs::Program, run};

use crate::prelude::*;

/// The administrator's kubeconfig, for the scene's namespace.
pub fn kubeconfig(scene: &Scene) -> Value {
    let config: Value = fs::read_to_string(scene.cluster.kubeconfig()).unwrap().parse().unwrap();
    config.with("contexts/0/context/namespace", &*scene.namespace)
}

pub fn save(scene: &Scene, name: &str, content: &impl ToString) -> String {
    let file = scene.cluster.file(&format!("{}-{name}", scene.namespace));
    fs::write(&file, content.to_string()).unwrap();
    file.display().to_string()
}

/// A user whose credential plugin runs `script` first.
pub fn with_plugin(config: Value, script: &str) -> Value {
    let version = "client.authentication.k8s.io/v1beta1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": config["users"][0]["user"]});
    let exec =
        json!({"apiVersion": version, "command": "sh", "args": ["-c", format!("{script}; echo '{credential}'")]});
    config.with("users/0/user", json!({"exec": exec}))
}

pub fn plugin(scene: &Scene, variables: &[(&str, &str)], arguments: &str, input: &str) -> Output {
    let mut command = Command::new(binary("kubectl-rolloutchain"));
    run(scene.aim(&mut command).envs(variables.iter().copied()).args(arguments.split(' ')), input)
}

/// Checks that kubectl, the plugin and the operator all get through.
#[track_caller]
fn assert_connects(scene: &Scene, variables: &[(&str, &str)]) {
    run(scene.aim(&mut Program::Kubectl.command()).envs(variables.iter().copied()).args(["get", "chain", "db"]), "")
        .succeeds();
    plugin(scene, variables, "status db", "").succeeds();
    let mut operator = Operator::spawn_program(
        &binary("rolloutchain-operator"),
        &scene.account,
        &scene.flags,
        &[variables, &[("PATH", "/usr/bin:/bin")]].concat(),
    );
    eventually("the operator is ready", || {
        assert!(operator.process.ended().is_none(), "{}", operator.process.log());
        operator.http("/readyz").is_some_and(|(code, _)| code == 200)
    });
}

fn scene() -> Scene {
    let scene = Scene::unattended();
    scene.apply(&abc(&["v1"]));
    scene
}

#[test]
fn files_are_merged_as_kubectl_merges_them() {
    let (scene, empty) = (scene(), json!({"current-context": "", "clusters": null}));
    let config = kubeconfig(&scene);
    let token = save(&scene, "token", &config["users"][0]["user"]["token"].as_str().unwrap());
    let user = json!({"users": [{"name": "user", "user": {"tokenFile": token}}]});
    let rest = config.with("users/0/user/token", "shadowed");
    let files =
        ["absent".into(), save(&scene, "empty", &empty), save(&scene, "user", &user), save(&scene, "rest", &rest)];
    assert_connects(&scene, &[("KUBECONFIG", &files.join(":"))]);
    save(&scene, "token", &"echoed\n");
    plugin(&scene, &[("KUBECONFIG", &files.join(":"))], "status db", "").fails_with(1, &["line break", "remove that"]);
}

#[test]
fn a_credential_plugin_runs_only_at_the_start() {
    let scene = scene();
    let runs = save(&scene, "runs", &"");
    let config = save(&scene, "exec", &with_plugin(kubeconfig(&scene), &format!("printf x >>{runs}")));
    assert_connects(&scene, &[("KUBECONFIG", &config)]);
    // Once for kubectl, and three times while kube builds each of our clients.
    assert_eq!(fs::read_to_string(runs).unwrap().len(), 7);
}

/// An HTTP proxy that takes every CONNECT to the API server, and tells what it was asked.
fn tunnel(server: String) -> (String, mpsc::Receiver<String>) {
    let (listener, (tell, told)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            tell.send(head.collect::<Vec<_>>().join("\n")).ok();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok();
            let upstream = TcpStream::connect(&server).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), upstream.try_clone().unwrap()), (upstream, client)]
            {
                std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(std::net::Shutdown::Both)));
            }
        }
    });
    (address, told)
}

#[test]
fn a_proxy_is_used_where_kubectl_uses_it() {
    let scene = scene();
    let direct = kubeconfig(&scene);
    let (proxy, asked) = tunnel(direct["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https://", ""));
    let url = format!("http://user:p%40ss@{proxy}");
    assert_connects(
        &scene,
        &[("KUBECONFIG", &save(&scene, "direct", &direct)), ("HTTPS_PROXY", &url), ("NO_PROXY", "127.0.0.1")],
    );
    assert_eq!(asked.try_iter().count(), 0);

    // Only the proxy can reach a server of this name.
    let hidden = direct
        .with("clusters/0/cluster/server", "https://api.invalid")
        .with("clusters/0/cluster/tls-server-name", "127.0.0.1");
    assert_connects(
        &scene,
        &[("KUBECONFIG", &save(&scene, "hidden", &hidden)), ("HTTPS_PROXY", &url), ("NO_PROXY", "other")],
    );
    let named = hidden.with("clusters/0/cluster/proxy-url", url);
    assert_connects(&scene, &[("KUBECONFIG", &save(&scene, "named", &named)), ("NO_PROXY", "other")]);
    let credentials = BASE64_STANDARD.encode("user:p@ss");
    assert!(asked.try_iter().all(|head| head.starts_with("CONNECT api.invalid:443") && head.contains(&credentials)));
}

#[test]
fn an_expired_oidc_token_gets_an_error_that_says_what_to_do() {
    let scene = scene();
    let config = |token: &Value| {
        let provider = json!({"name": "oidc", "config": {"client-id": "cli", "id-token": token}});
        save(&scene, "oidc", &kubeconfig(&scene).with("users/0/user", json!({"auth-provider": provider})))
    };
    plugin(&scene, &[("KUBECONFIG", &config(&json!("expired")))], "status db", "")
        .fails_with(1, &["log in again", "any kubectl command"]);
    plugin(&scene, &[("KUBECONFIG", &config(&kubeconfig(&scene)["users"][0]["user"]["token"]))], "status db", "")
        .succeeds();
}

#[test]
fn no_token_goes_out_without_tls() {
    let (scene, (tell, told)) = (scene(), mpsc::channel());
    let server = testbed::serve(Router::new().fallback(async move |headers: HeaderMap| {
        tell.send(headers.contains_key("authorization")).ok();
        StatusCode::FORBIDDEN
    }));
    let plain = kubeconfig(&scene).with("clusters/0/cluster", json!({"server": server}));
    for config in [plain.clone(), with_plugin(plain, "true")] {
        let file = save(&scene, "plain", &config);
        plugin(&scene, &[("KUBECONFIG", &file)], "status db", "").fails_with(1, &["403"]);
        assert_eq!(Operator::spawn(file.as_ref(), &scene.flags).process.wait().code(), Some(1));
        assert_eq!(told.try_iter().collect::<Vec<_>>(), [false, false]);
    }
}

#[test]
fn an_operator_whose_credentials_have_expired_exits() {
    let scene = scene();
    let (proxy, kubeconfig) = proxied(&scene);
    let mut operator = Operator::start(&kubeconfig, &scene.flags);
    proxy.inject(|_, _| Some(Fault::Refuse(401)));
    proxy.cut_watches();
    assert_eq!(operator.process.wait().code(), Some(1));
    assert!(operator.process.log().contains("does not accept the credentials"));
}

#[test]
fn an_operator_whose_credential_plugin_starts_to_fail_exits() {
    let scene = scene();
    let login = save(&scene, "login", &"");
    let config = with_plugin(kubeconfig(&scene), &format!("test -e {login} || exit 1")).to_string();
    let expiring = config.replace(r#"\"token\":"#, r#"\"expirationTimestamp\":\"2020-01-01T00:00:00Z\",\"token\":"#);
    let mut operator =
        Operator::start(save(&scene, "expiring", &expiring).as_ref(), &[&scene.flags[0], "--leader-elect"]);
    fs::remove_file(login).unwrap();
    assert_eq!(operator.process.wait().code(), Some(1));
    assert!(operator.process.log().contains("does not accept the credentials"));
}

#[test]
fn a_token_may_end_in_a_line_break_and_a_proxys_password_is_never_printed() {
    let scene = scene();
    let config = kubeconfig(&scene);
    let token = format!("{}\n", config["users"][0]["user"]["token"].as_str().unwrap());
    let file = save(&scene, "block", &config.with("users/0/user/token", token));
    plugin(&scene, &[("KUBECONFIG", &file)], "status db", "").succeeds();
    let output = plugin(&scene, &[("HTTPS_PROXY", "user:secret@127.0.0.1:1"), ("NO_PROXY", "other")], "status db", "");
    assert!(!output.stderr.contains("secret"));
    output.fails_with(1, &["must start with http://"]);
}

#[test]
fn a_gateways_error_keeps_its_code_and_is_not_repeated_unasked() {
    let (scene, (tell, told)) = (scene(), mpsc::channel());
    let gateway = testbed::serve(Router::new().fallback(async move || {
        tell.send(()).ok();
        (StatusCode::TOO_MANY_REQUESTS, r#"{"error": "slow down"}"#)
    }));
    let file = save(&scene, "gateway", &kubeconfig(&scene).with("clusters/0/cluster", json!({"server": gateway})));
    plugin(&scene, &[("KUBECONFIG", &file)], "status db", "").fails_with(1, &["HTTP 429", "slow down"]);
    assert_eq!(told.try_iter().count(), 1);
}

#[test]
fn watches_that_end_at_once_are_not_opened_in_a_tight_loop() {
    let (_scene, proxy) = Scene::proxied();
    proxy.inject(|_, uri| (uri.contains("/jobs?") && uri.contains("watch=true")).then_some(Fault::Empty));
    proxy.cut_watches();
    let start = Instant::now();
    eventually("it has tried a few times", || proxy.faults() >= 20);
    assert!(start.elapsed() > Duration::from_secs(1));
}

/// Gives `user` the built-in role `edit`, with the chart's addition to it.
pub fn let_edit(scene: &Scene, user: &str) {
    let rules = testbed::load("deploy/user-roles.yaml").remove(0)["rules"].take();
    scene.create("role", &json!({"metadata": {"name": "chains"}, "rules": rules}));
    scene.kubectl(&format!("create rolebinding chains --role=chains --user={user}"), "").succeeds();
    scene.kubectl(&format!("create rolebinding edit --clusterrole=edit --user={user}"), "").succeeds();
    eventually("the roles are in force", || {
        scene.kubectl(&format!("get chain,statefulset --as={user}"), "").code == Some(0)
    });
}

#[test]
fn plan_works_for_an_impersonated_user_who_may_only_edit() {
    let scene = Scene::with(&abc(&["v1"]));
    scene.plugin("status db --as=dana --as-group=data", "").fails_with(1, &[r#"User "dana" cannot get"#]);
    let_edit(&scene, "dana");
    let next = abc(&["v2", "v2"]).with("spec/steps/0/before", hook("v1"));
    assert!(scene.plugin("plan -f - --as=dana", &next.to_string()).ok().contains("creates StatefulSet db-b"));
}

fn proxied(scene: &Scene) -> (Proxy, PathBuf) {
    let proxy = Proxy::start(&scene.account);
    let kubeconfig = proxy.kubeconfig.clone();
    (proxy, kubeconfig)
}

#[test]
fn a_request_timeout_is_kept() {
    let scene = scene();
    let (proxy, kubeconfig) = proxied(&scene);
    proxy.inject(|_, _| Some(Fault::Hang));
    scene
        .plugin(&format!("status db --request-timeout=1 --kubeconfig={}", kubeconfig.display()), "")
        .fails_with(1, &["no answer in 1s"]);
}

#[test]
fn a_busy_server_is_asked_again_no_sooner_than_it_says() {
    let mut scene = scene();
    let (proxy, kubeconfig) = proxied(&scene);
    let seen = Arc::new(std::sync::Mutex::new(Vec::new()));
    let turn_away_first = |code, is_meant: fn(&str, &str) -> bool| {
        let seen = seen.clone();
        seen.lock().unwrap().clear();
        proxy.inject(move |method, uri| {
            let mut seen = seen.lock().unwrap();
            seen.extend(is_meant(method, uri).then(Instant::now));
            (is_meant(method, uri) && seen.len() == 1).then_some(Fault::Busy(code, 2))
        });
    };
    let waited = || matches!(seen.lock().unwrap()[..], [first, second, ..] if second - first >= Duration::from_secs(2));

    turn_away_first(429, |method, _| method == "PATCH");
    scene.plugin(&format!("resume db --kubeconfig={}", kubeconfig.display()), "").succeeds();
    assert!(waited(), "the plugin");
    turn_away_first(429, |_, _| true);
    scene.operator = Some(Operator::start(&kubeconfig, &scene.flags));
    assert!(waited(), "the operator's start");
    scene.await_ready();
    for (code, image) in [(429, "v2"), (503, "v3")] {
        turn_away_first(code, |_, uri| uri.contains("statefulsets/db-a") && !uri.contains("dryRun"));
        scene.roll_out(&abc(&[image]));
        assert!(waited(), "the operator's write, after a {code}");
    }
}

#[test]
fn without_the_right_to_watch_the_operator_is_not_ready_until_it_has_it() {
    let scene = scene();
    let (proxy, kubeconfig) = proxied(&scene);
    proxy.inject(|_, uri| (uri.contains("statefulsets?") && uri.contains("watch=true")).then_some(Fault::Refuse(403)));
    let operator = Operator::spawn(&kubeconfig, &[&scene.flags[0], "--leader-elect"]);
    let readiness = || operator.http("/readyz").map(|(code, _)| code);
    eventually("it says why", || operator.process.log().contains("cannot watch statefulsets"));
    stays("it is not ready", || readiness() == Some(503));
    proxy.heal();
    eventually("it is ready", || readiness() == Some(200));
}

#[test]
#[ignore = "takes 90 s"]
fn a_watch_on_which_nothing_happens_is_opened_again_without_a_warning() {
    let (scene, proxy) = Scene::proxied();
    // No bookmark gets through either.
    proxy.pause_watches("jobs");
    let watches =
        || scene.requests().iter().filter(|request| request.verb == "watch" && request.resource == "jobs").count();
    let start = Instant::now();
    while watches() < 2 {
        assert!(start.elapsed() < Duration::from_mins(2), "a dead watch would go unnoticed");
        std::thread::sleep(Duration::from_secs(2));
    }
    assert!(!scene.operator().process.log().contains("WARN"));
}
