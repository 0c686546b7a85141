//! What service accounts have asked the API server for.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

/// A request of a service account, from the audit log.
#[derive(Clone, Debug)]
pub struct Request {
    pub verb: String,
    pub resource: String,
    pub name: String,
    pub uri: String,
    pub code: u64,
    /// From its arrival to the end of the reply.
    pub took: Duration,
}

impl Request {
    /// Dry runs count too: they cost the API server as much.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }
}

/// All tests share one long log and poll it, so each line is read once.
pub(crate) struct AuditLog {
    file: BufReader<File>,
    unfinished_line: Vec<u8>,
    ids: HashSet<String>,
    by_namespace: HashMap<String, Vec<Request>>,
}

impl AuditLog {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = BufReader::new(File::options().read(true).append(true).create(true).open(path)?);
        Ok(Self { file, unfinished_line: Vec::new(), ids: HashSet::new(), by_namespace: HashMap::new() })
    }

    pub fn of(&mut self, namespace: &str) -> Vec<Request> {
        while self.file.read_until(b'\n', &mut self.unfinished_line).is_ok() && self.unfinished_line.ends_with(b"\n") {
            // A killed API server may leave half a line.
            if let Ok(entry) = String::from_utf8_lossy(&self.unfinished_line).parse() {
                self.add(&entry);
            }
            self.unfinished_line.clear();
        }
        self.by_namespace.get(namespace).cloned().unwrap_or_default()
    }

    fn add(&mut self, entry: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let time = |value: &Value| text(value).parse::<Timestamp>().expect("a time");
        // 1.30 logs the start of a watch twice.
        if (entry["verb"] == "watch") != (entry["stage"] == "ResponseStarted")
            || !self.ids.insert(text(&entry["auditID"]))
        {
            return;
        }
        let namespace = text(&entry["user"]["username"]).split(':').nth(2).unwrap_or_default().into();
        self.by_namespace.entry(namespace).or_default().push(Request {
            verb: text(&entry["verb"]),
            resource: text(&entry["objectRef"]["resource"]),
            name: text(&entry["objectRef"]["name"]),
            uri: text(&entry["requestURI"]),
            code: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
            took: time(&entry["stageTimestamp"])
                .duration_since(time(&entry["requestReceivedTimestamp"]))
                .unsigned_abs(),
        });
    }
}
