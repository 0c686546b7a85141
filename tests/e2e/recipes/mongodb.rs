//! examples/mongodb.yaml: the secondaries go first, and the primary steps down.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use testbed::{Api, programs::Program, repository};

use crate::{
    fetched,
    site::{Site, Way, address, ready_pods, ways},
    tool,
    writer::Writer,
};

/// MongoDB's shell, which is too slow to start for each write.
struct Client {
    api: Api,
    shell: Child,
}

impl Client {
    fn start(api: &Api) -> Self {
        let mut shell = Command::new(fetched("mongo/bin/mongo"));
        shell.args(["--nodb", "--norc", "--quiet"]).env("HOME", fetched("mongo"));
        Self { api: api.clone(), shell: shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap() }
    }

    /// Offers a command to the ready members in turn. Gives the first answer that is a success, or null.
    fn run(&mut self, command: &str) -> Value {
        let members = json!(ready_pods(&self.api, "app=mongo").iter().map(address).collect::<Vec<_>>());
        let script = format!(
            "var open = open || {{}}; print('answer ' + JSON.stringify({members}.reduce((found, member) => {{ try {{ \
             if (found) return found; open[member] = open[member] || new Mongo(member); \
             const reply = open[member].getDB('admin').runCommand({command}); \
             return reply.ok && !reply.writeErrors && !reply.writeConcernError ? reply : null }} \
             catch (error) {{ delete open[member]; return null }} }}, null)))"
        );
        writeln!(self.shell.stdin.as_mut().unwrap(), "{script}").unwrap();
        let mut lines = BufReader::new(self.shell.stdout.as_mut().unwrap()).lines();
        lines.find_map(|line| line.unwrap().strip_prefix("answer ")?.parse().ok()).unwrap()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop((self.shell.kill(), self.shell.wait()));
    }
}

#[test]
fn mongodb_is_upgraded_secondaries_first_and_its_primary_steps_down() {
    for way in ways() {
        let claims = ["data-mongo-0", "data-mongo-1", "data-mongo-2"];
        let site = Site::new("mongo", way, &["mongodb-5.0.2", "mongodb-5.0.3"], &claims, 1000);
        site.apply("mongodb", &[]);
        site.await_version(":5.0.2", "RolledOut");
        let example = fs::read_to_string(repository("examples/mongodb.yaml")).unwrap();
        let initiate = example.lines().find_map(|line| line.strip_prefix("#   ")).unwrap().replace(' ', "");
        let mut client = Client::start(&site.api);
        site.await_that("the first member is the primary of three", || {
            tool(Program::Kubectl, &format!("-n {} exec mongo-0 -- mongo --eval {initiate}", site.api.namespace));
            let members = client.run("{replSetGetStatus: 1}")["members"].take();
            [0, 1, 2].map(|member| members[member]["state"].as_u64()) == [1, 2, 2].map(Some)
        });

        let mut writing = Client::start(&site.api);
        let writer = Writer::start(move |number| {
            let concern = "writeConcern: {w: 'majority', wtimeout: 2000}";
            !writing.run(&format!("{{insert: 'writes', documents: [{{number: {number}}}], {concern}}}")).is_null()
        });
        let since = site.history.of(&site.api).len();
        let follow = format!("-n {} logs --follow mongo-0", site.api.namespace);
        let log = std::thread::spawn(move || tool(Program::Kubectl, &follow));
        site.apply("mongodb", &[(":5.0.2", ":5.0.3")]);
        site.await_version(":5.0.3", "RolledOut");
        let outcome = writer.finish(|| {
            let mut numbers = Value::Null;
            site.await_that("the primary answers", || {
                numbers = client.run("{distinct: 'writes', key: 'number'}")["values"].take();
                numbers.is_array()
            });
            numbers.as_array().unwrap().iter().map(|number| number.as_u64().unwrap()).collect()
        });
        println!("MongoDB, {way:?}: {outcome}");
        let log = log.join().unwrap();
        let stepped_down_first =
            log[..log.find("Received signal").unwrap()].contains(r#""newState":"SECONDARY","oldState":"PRIMARY""#);
        assert_eq!((stepped_down_first, outcome.lost), (way == Way::Chain, 0));
        assert_eq!(site.replaced("mongo", since), ["mongo-2", "mongo-1", "mongo-0"]);
    }
}
