//! From the leader's end to the standby's next write, in mid-rollout.

use std::time::{Duration, Instant};

use testbed::{Operator, Scene, chains::abc};

fn take_over(end: fn(Operator)) -> Duration {
    let mut scene = Scene::unattended();
    scene.flags.push("--leader-elect".into());
    let leader = Operator::start(&scene.account, &scene.flags);
    scene.roll_out(&abc(&["v1", "v1"]));
    let _standby = Operator::start(&scene.account, &scene.flags);
    scene.hold("db-a");
    scene.apply(&abc(&["v2", "v2"]));
    scene.await_image("db-a", "v2");
    // Just after a renewal is the worst moment.
    let lease = || scene.get(&format!("lease/rolloutchain-{}", scene.namespace));
    let before = lease();
    testbed::eventually("it renews", || lease() != before);
    let start = Instant::now();
    end(leader);
    scene.heal();
    scene.await_image("db-b", "v2");
    start.elapsed()
}

pub fn measure() {
    let worst = |end| (0..3).map(|_| take_over(end)).max().unwrap();
    let (killed, stopped) = (worst(drop), worst(|mut leader| assert!(leader.process.terminate().success())));
    println!("takeover, worst of 3: {killed:.1?} after SIGKILL, {stopped:.1?} after SIGTERM");
}
