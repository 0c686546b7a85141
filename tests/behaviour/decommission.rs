//! `pods.decommission`: a scale-down removes one pod at a time, each after its hook.

use testbed::endpoint::{Answer, Endpoint};

use crate::prelude::*;

struct Shrinking {
    scene: Scene,
    endpoint: Endpoint,
    since: usize,
}

impl Shrinking {
    fn from(replicas: i32) -> Self {
        let scene = Scene::admitting();
        let mut shrinking = Self { endpoint: Endpoint::start(&scene), scene, since: 0 };
        shrinking.scene.roll_out(&shrinking.chain("v1", replicas));
        shrinking.since = shrinking.scene.history().len();
        shrinking
    }

    fn chain(&self, image: &str, replicas: i32) -> Value {
        let step = step("a", image).with_spec("replicas", replicas).with_spec("podManagementPolicy", "Parallel");
        chain([step.with("pods/decommission", self.endpoint.hook("leave"))])
    }

    fn behind_another(&self, image: &str, replicas: i32) -> Value {
        chain([step("first", image), self.chain(image, replicas)["spec"]["steps"][0].take()])
    }

    /// The ordinals whose hook was called, and those of the pods that went, both in order.
    fn outcome(&self) -> [String; 2] {
        let mut called = self.endpoint.paths();
        called.dedup();
        let ordinals = |names: Vec<String>| names.iter().filter_map(|name| name.chars().last()).collect();
        [called, self.scene.replacements("db-a", self.since).0].map(ordinals)
    }
}

#[test]
fn the_highest_pods_go_one_by_one_in_their_steps_turn_and_then_the_rest_are_updated() {
    let shrinking @ Shrinking { scene, endpoint, .. } = &Shrinking::from(4);
    let behind = |image, replicas| shrinking.behind_another(image, replicas);
    scene.roll_out(&behind("v1", 4));
    let plan = scene.plugin("plan -f -", &behind("v2", 2).to_string()).ok();
    assert!(plan.contains("decommissions its pods one by one from 4 to 2"), "{plan}");
    scene.hold("db-first");
    endpoint.answer("/leave", Answer::Status(503));
    scene.apply(&behind("v2", 2));
    scene.await_pod("db-first-1", "v2", false);
    assert_eq!(shrinking.outcome(), ["", ""]);

    scene.heal();
    scene.await_reason("WaitingForHook", &["pod db-a-3: the decommission hook has not succeeded: HTTP 503"]);
    assert_eq!(shrinking.outcome(), ["3", ""]);
    scene.steer(|rules| rules.lingering.extend(["db-a-3".into()]));
    endpoint.answer("/leave", Answer::Status(200));
    scene.await_event("RemovingPod", "db-a-3");
    stays("the next waits until it has gone", || endpoint.count("/leave/db-a-2") == 0);
    scene.heal();
    scene.await_ready();
    assert_eq!((shrinking.outcome(), scene.pod_images("db-a").concat()), (["32".into(), "3210".into()], "v2v2".into()));
}

#[test]
fn a_larger_size_cancels_what_has_not_begun_and_a_pod_that_has_left_comes_back_new() {
    let shrinking @ Shrinking { scene, endpoint, .. } = &Shrinking::from(4);
    endpoint.answer("/leave", Answer::Status(503));
    scene.apply(&shrinking.chain("v1", 1));
    scene.await_reason("WaitingForHook", &["pod db-a-3"]);
    scene.apply(&shrinking.chain("v1", 5).with("spec/scaleUp", "Immediate"));
    scene.await_reason("WaitingForHook", &["pod db-a-3"]);
    endpoint.answer("/leave", Answer::Status(200));
    scene.await_ready();
    assert_eq!((shrinking.outcome(), scene.pod_images("db-a").len()), (["3".into(), "3".into()], 5));
}

#[test]
fn a_hook_that_fails_keeps_its_pod_until_a_retry_and_the_old_size_ends_the_stall() {
    let shrinking @ Shrinking { scene, .. } = &Shrinking::from(3);
    let sized = |replicas, job| shrinking.chain("v1", replicas).with("spec/steps/0/pods/decommission", hook(job));
    scene.apply(&sized(2, "crash"));
    scene.await_reason("HookFailed", &["pod db-a-2: the decommission hook's Job"]);
    scene.roll_out(&sized(3, "crash"));
    scene.apply(&sized(2, "crash"));
    scene.await_reason("HookFailed", &[]);
    assert_eq!(shrinking.outcome(), ["", ""]);
    scene.apply(&sized(2, "v1"));
    scene.annotate("retry", "1");
    scene.await_ready();
    assert_eq!((&*shrinking.outcome()[1], scene.runs_of("db-a-2-decommission")), ("2", 3));
}

#[test]
fn a_scale_to_zero_takes_every_pod_through_its_hook_under_on_delete_too() {
    let shrinking @ Shrinking { scene, .. } = &Shrinking::from(3);
    let mut chain = shrinking.chain("v1", 0);
    chain["spec"]["steps"][0] = on_delete(chain["spec"]["steps"][0].take());
    scene.roll_out(&chain);
    assert_eq!(shrinking.outcome(), ["210", "210"]);
}

#[test]
fn others_cannot_scale_down_and_the_pods_that_they_add_leave_by_the_hook() {
    let shrinking @ Shrinking { scene, endpoint, .. } = &Shrinking::from(2);
    for command in [
        "scale statefulset db-a --replicas=1",
        "scale statefulset db-a --replicas=0",
        r#"patch statefulset db-a --patch={"spec":{"replicas":1}}"#,
        r#"patch statefulset db-a --patch={"spec":{"ordinals":{"start":1}}}"#,
    ] {
        scene.kubectl(command, "").fails_with(1, &["Forbidden", "set the smaller replicas in the step's template"]);
    }
    scene.apply(&shrinking.chain("v1", 2).with("spec/suspend", true));
    scene.kubectl("scale statefulset db-a --replicas=3", "").succeeds();
    scene.await_pod("db-a-2", "v1", true);
    scene.apply(&shrinking.chain("v1", 2));
    scene.await_gone("pod/db-a-2");
    scene.await_ready();
    assert_eq!(endpoint.paths(), ["/leave/db-a-2"]);
}

#[test]
fn a_scale_up_whose_pods_never_ran_is_taken_back_without_hooks() {
    let shrinking @ Shrinking { scene, .. } = &Shrinking::from(1);
    scene.steer(|rules| rules.unschedulable.extend(["db-a".into()]));
    scene.apply(&shrinking.chain("v1", 3));
    scene.await_reason("WaitingForPods", &["Unschedulable"]);
    scene.roll_out(&shrinking.chain("v1", 1));
    assert_eq!(shrinking.outcome(), ["", "21"]);
}

#[test]
fn what_would_remove_pods_without_the_hook_is_refused() {
    let shrinking @ Shrinking { scene, .. } = &Shrinking::from(2);
    let by_reference = referring(&["a"]).with("spec/steps/0/pods/decommission", hook("v1"));
    assert!(scene.try_apply(&by_reference).unwrap_err().message.contains("needs a template that sets replicas"));
    for (field, value, words) in
        [("replicas", Value::Null, "set template.spec.replicas"), ("ordinals/start", json!(1), "set it to 0")]
    {
        scene.apply(&shrinking.chain("v1", 2).with(&format!("spec/steps/0/template/spec/{field}"), value));
        scene.await_reason("InvalidTemplate", &[words]);
    }
    assert_eq!(shrinking.outcome(), ["", ""]);
}

#[test]
fn an_added_pod_that_has_run_needs_its_hook_even_if_its_replacement_has_not() {
    let shrinking @ Shrinking { scene, endpoint, .. } = &Shrinking::from(1);
    scene.steer(|rules| rules.unschedulable.extend(["db-a-2".into()]));
    scene.apply(&shrinking.chain("v1", 3));
    eventually("one has joined", || scene.status()["steps"][0]["readyReplicas"] == 2);
    scene.steer(|rules| rules.unschedulable.extend(["db-a-1".into()]));
    scene.delete("pod/db-a-1");
    scene.await_pod("db-a-1", "v1", false);
    scene.apply(&shrinking.chain("v1", 1));
    scene.await_gone("pod/db-a-2");
    stays("it waits for its hook", || scene.get("statefulset/db-a")["spec"]["replicas"] == 2);
    scene.heal();
    scene.delete("pod/db-a-1");
    scene.await_ready();
    assert_eq!(endpoint.paths(), ["/leave/db-a-1"]);
}

#[test]
fn a_suspension_finishes_the_pod_that_is_leaving_and_keeps_the_next() {
    let shrinking @ Shrinking { scene, endpoint, .. } = &Shrinking::from(3);
    endpoint.answer("/leave", Answer::Status(503));
    scene.apply(&shrinking.chain("v1", 1));
    eventually("the hook has begun", || endpoint.count("/leave") > 0);
    scene.plugin("suspend db", "").succeeds();
    eventually("it is suspended", || scene.status()["phase"] == "Suspended");
    endpoint.answer("/leave", Answer::Status(200));
    scene.await_gone("pod/db-a-2");
    stays("the next stays", || shrinking.outcome() == ["2", "2"]);
}

#[test]
fn a_stateful_set_that_the_chain_names_and_may_not_have_can_still_be_scaled_down() {
    let scene = Scene::admitting();
    scene.apply(&stateful_set(&step("a", "v1")));
    scene.apply(&chain([step("a", "v1").with("pods/decommission", hook("v1"))]));
    scene.await_reason("NotOwned", &[]);
    scene.kubectl("scale statefulset db-a --replicas=1", "").succeeds();
}

#[test]
fn a_pod_that_is_leaving_goes_before_an_earlier_step_gets_a_new_template() {
    let shrinking @ Shrinking { scene, endpoint, .. } = &Shrinking::from(3);
    scene.roll_out(&shrinking.behind_another("v1", 3));
    endpoint.answer("/leave", Answer::Status(503));
    scene.apply(&shrinking.behind_another("v1", 1));
    scene.await_reason("WaitingForHook", &["pod db-a-2"]);
    scene.apply(&shrinking.behind_another("v2", 1));
    scene.keeps_image("db-first", "v1");

    scene.hold("db-first");
    endpoint.answer("/leave", Answer::Status(200));
    scene.await_pod("db-first-1", "v2", false);
    scene.await_gone("pod/db-a-2");
    assert_eq!((shrinking.outcome(), scene.image("db-a")), (["2".into(), "2".into()], "v1".into()));
    scene.heal();
    scene.await_ready();
    assert_eq!(shrinking.outcome(), ["21", "210"]);
}

#[test]
fn no_pod_is_updated_before_the_last_has_left_however_many_may_be_down() {
    let shrinking @ Shrinking { scene, endpoint, .. } = &Shrinking::from(4);
    let wide = |image, replicas| {
        chain([on_delete(shrinking.chain(image, replicas)["spec"]["steps"][0].take()).with("pods/maxUnavailable", 2)])
    };
    scene.roll_out(&wide("v1", 4));
    scene.steer(|rules| rules.lingering.extend(["db-a-3".into()]));
    scene.apply(&wide("v2", 2));
    scene.await_event("RemovingPod", "db-a-3");
    stays("the others wait", || scene.replacements("db-a", shrinking.since).0.len() <= 1);
    scene.heal();
    scene.await_ready();
    assert_eq!((endpoint.count("/leave"), &*shrinking.outcome()[1]), (2, "3210"));
}

#[test]
fn a_skip_removes_the_pods_without_their_hook() {
    let shrinking @ Shrinking { scene, endpoint, .. } = &Shrinking::from(3);
    endpoint.answer("/leave", Answer::Status(503));
    scene.apply(&shrinking.chain("v1", 1));
    scene.await_reason("WaitingForHook", &["pod db-a-2"]);
    scene.plugin("skip db", "").succeeds();
    eventually("one is left", || scene.pod_images("db-a").len() == 1);
    assert_eq!(shrinking.outcome()[0], "2");
}

#[test]
fn with_no_operator_a_scale_down_fails_until_the_webhook_is_removed() {
    let Shrinking { mut scene, .. } = Shrinking::from(2);
    scene.operator = None;
    let scale = || scene.kubectl("scale statefulset db-a --replicas=1", "");
    scale().fails_with(1, &["failed calling webhook"]);
    scene.kubectl(&format!("delete {}", scene.registration()), "").succeeds();
    eventually("it passes", || scale().code == Some(0));
}

#[test]
fn a_hook_that_keeps_failing_does_not_keep_out_the_release_that_mends_it() {
    mend_a_failing_hook(false);
}

#[test]
fn a_hook_that_fails_during_a_suspension_does_not_keep_that_release_out() {
    mend_a_failing_hook(true);
}

fn mend_a_failing_hook(is_suspended_at_first: bool) {
    let shrinking @ Shrinking { scene, endpoint, .. } = &Shrinking::from(2);
    scene.roll_out(&shrinking.behind_another("v1", 2));
    endpoint.answer("/leave", Answer::Status(503));
    scene.apply(&shrinking.behind_another("v1", 1));
    scene.await_reason("WaitingForHook", &["pod db-a-1"]);
    scene.hold("db-first");
    let mended = shrinking.behind_another("v2", 1).with("spec/steps/1/progressDeadline", "5s");
    if is_suspended_at_first {
        scene.apply(&mended.clone().with("spec/suspend", true));
        scene.await_reason("Suspended", &[]);
    }
    scene.apply(&mended);
    scene.await_image("db-first", "v2");
    endpoint.answer("/leave", Answer::Status(200));
    scene.heal();
    scene.await_ready();
    assert_eq!(shrinking.outcome(), ["1", "10"]);
}

#[test]
fn a_policy_that_keeps_the_size_is_named() {
    let shrinking @ Shrinking { scene, .. } = &Shrinking::from(2);
    scene.mutate(|_| json!([{"op": "replace", "path": "/spec/replicas", "value": 2}]));
    scene.apply(&shrinking.chain("v1", 1));
    scene.await_event("ReconcileFailed", "keeps StatefulSet db-a at 2 replicas");
}
