//! A StatefulSet that leaves its chain has our hold lifted, by the chain's rules.

use crate::{
    leaving::assert_released,
    prelude::*,
    references::{HELD, ab, holding, partition, write},
};

#[test]
fn no_hold_is_lifted_while_another_step_has_a_pod_down() {
    let (scene, _) = holding(&ab().with("spec/steps/1/pods", json!({})));
    scene.hold("db-b-1");
    write(&scene, &["b"], "v2");
    scene.await_pod("db-b-1", "v2", false);
    write(&scene, &["a"], "v2");
    scene.delete("chain/db");
    scene.await_reason("Terminating", &["db-a leaves the chain", "once StatefulSet db-b is ready"]);
    assert_eq!(partition(&scene, "db-a"), HELD);
    scene.heal();
    scene.await_gone("chain/db");
    scene.await_pod("db-b-0", "v2", true);
    assert_eq!(scene.pod_images("db-a"), ["v2"; 2]);
}

#[test]
fn a_suspended_chain_that_is_deleted_starts_no_update_until_it_is_resumed() {
    let (scene, since) = holding(&ab());
    scene.plugin("suspend db", "").succeeds();
    write(&scene, &["a", "b"], "v2");
    scene.delete("chain/db");
    scene.await_reason("Terminating", &["db-a", "is suspended", "resume db"]);
    assert_eq!(AB.map(|set| partition(&scene, set)), [HELD; 2]);
    scene.plugin("resume db", "").succeeds();
    scene.await_gone("chain/db");
    scene.await_pod("db-b-0", "v2", true);
    scene.assert_pods_in_order(&AB, "v2", since);
}

#[test]
fn a_suspended_chain_with_nothing_waiting_goes_at_once() {
    let (scene, _) = holding(&ab());
    scene.plugin("suspend db", "").succeeds();
    scene.delete("chain/db");
    scene.await_gone("chain/db");
    assert_eq!(AB.map(|set| partition(&scene, set)), [0; 2]);
}

#[test]
fn a_template_step_leaves_with_its_own_partition_however_it_leaves() {
    for (own, way) in [(0, "dropped"), (1, "Background"), (0, "Orphan")] {
        let shape = |image| {
            let a = step("a", image).with("pods/before", hook("crash"));
            let chain = chain([a.with_spec("updateStrategy/rollingUpdate/partition", own), step("b", "v1")]);
            chain.with("spec/deletionPolicy", if way == "Orphan" { "Delete" } else { "Orphan" })
        };
        let scene = Scene::with(&shape("v1"));
        scene.apply(&shape("v2"));
        scene.await_reason("HookFailed", &[]);
        assert_eq!(partition(&scene, "db-a"), HELD);
        if way == "dropped" {
            scene.roll_out(&chain([step("b", "v1")]));
        } else {
            scene.delete_with("chain/db", way);
            scene.await_gone("chain/db");
        }
        assert_released(&scene, "db-a");
        assert_eq!(partition(&scene, "db-a"), own, "{way}");
        scene.await_pod("db-a-1", "v2", true);
    }
}
