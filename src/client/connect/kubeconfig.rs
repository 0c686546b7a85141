//! Finding and merging kubeconfig files, by kubectl's rules.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use base64::prelude::*;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tower::BoxError;

use super::{KubeconfigFlags, exec::Exec};
use crate::yaml;

/// A context, with the cluster and the user that it names.
#[derive(Default)]
pub(super) struct Context {
    pub namespace: String,
    pub cluster: Cluster,
    pub user: User,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub(super) struct Cluster {
    pub server: String,
    pub certificate_authority: Option<PathBuf>,
    pub certificate_authority_data: Option<String>,
    pub insecure_skip_tls_verify: bool,
    pub tls_server_name: Option<String>,
    pub proxy_url: Option<String>,
    pub extensions: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub(super) struct User {
    pub token: Option<String>,
    #[serde(rename = "tokenFile")]
    pub token_file: Option<PathBuf>,
    pub username: Option<String>,
    pub password: String,
    pub client_certificate: Option<PathBuf>,
    pub client_certificate_data: Option<String>,
    pub client_key: Option<PathBuf>,
    pub client_key_data: Option<String>,
    pub exec: Option<Exec>,
    pub auth_provider: Option<AuthProvider>,
    pub r#as: Option<String>,
    pub as_uid: Option<String>,
    pub as_groups: Vec<String>,
    pub as_user_extra: BTreeMap<String, Vec<String>>,
    /// The file and the name that it stands under.
    #[serde(skip)]
    pub origin: (PathBuf, String),
}

#[derive(Deserialize)]
pub(super) struct AuthProvider {
    pub name: String,
    #[serde(default)]
    pub config: BTreeMap<String, String>,
}

impl Cluster {
    pub fn authorities(&self) -> Result<Option<Vec<u8>>, BoxError> {
        inline_or_file(self.certificate_authority_data.as_deref(), self.certificate_authority.as_deref())
    }
}

impl User {
    pub fn has_certificate(&self) -> bool {
        self.client_certificate.is_some() || self.client_certificate_data.is_some()
    }
}

/// What a pair of fields such as `client-key-data` and `client-key` holds.
pub(super) fn inline_or_file(base64: Option<&str>, file: Option<&Path>) -> Result<Option<Vec<u8>>, BoxError> {
    Ok(match (base64, file) {
        (Some(text), _) => Some(BASE64_STANDARD.decode(text.replace(char::is_whitespace, ""))?),
        (None, Some(file)) => Some(fs::read(file).map_err(|error| format!("{}: {error}", file.display()))?),
        (None, None) => None,
    })
}

/// The context in force, or nothing if no file names a cluster and this is not a pod.
pub(super) fn load(flags: &KubeconfigFlags) -> Result<Option<Context>, BoxError> {
    let files = Files::read(flags)?;
    let current =
        files.0.iter().find_map(|(_, file)| yaml::text(file, "/current-context").filter(|name| !name.is_empty()));
    match flags.context.as_deref().filter(|name| !name.is_empty()).or(current) {
        Some(name) => files.context(name).map(Some),
        None if files.entries("cluster").next().is_none() && flags.kubeconfig.is_none() => Ok(in_cluster()),
        None => Err("it has no current-context".into()),
    }
}

fn in_cluster() -> Option<Context> {
    let config = kube::Config::incluster().ok()?;
    Some(Context {
        namespace: config.default_namespace,
        cluster: Cluster {
            server: config.cluster_url.to_string(),
            certificate_authority: config.root_cert_file,
            ..Cluster::default()
        },
        user: User { token_file: config.auth_info.token_file.map(PathBuf::from), ..User::default() },
    })
}

/// In order of precedence. Only the entries that are used have to make sense.
struct Files(Vec<(PathBuf, Value)>);

impl Files {
    fn read(flags: &KubeconfigFlags) -> Result<Self, BoxError> {
        let listed = env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
        let mut paths: Vec<_> = match (&flags.kubeconfig, listed) {
            (Some(file), _) => vec![file.clone()],
            (None, Some(paths)) => env::split_paths(&paths).collect(),
            (None, None) => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
        };
        // A file that is there and cannot be read is an error, not a missing one.
        paths.retain(|path| flags.kubeconfig.is_some() || path.try_exists().unwrap_or(true));
        let mut files = Vec::new();
        for path in paths {
            files.extend(yaml::load_documents(&path)?.into_iter().map(|document| (path.clone(), document)));
        }
        Ok(Self(files))
    }

    /// Every `cluster`, `context` or `user`, with its file.
    fn entries(&self, kind: &str) -> impl Iterator<Item = (&Path, &Value)> {
        self.0.iter().flat_map(move |(path, file)| {
            let entries = file.get(format!("{kind}s")).and_then(Value::as_array).into_iter().flatten();
            entries.map(|entry| (path.as_path(), entry))
        })
    }

    /// The first entry of a name, with its file.
    fn find<T: DeserializeOwned>(&self, kind: &str, name: &str) -> Result<Option<(&Path, T)>, BoxError> {
        let Some((path, entry)) = self.entries(kind).find(|(_, entry)| yaml::text(entry, "/name") == Some(name)) else {
            return Ok(None);
        };
        let mut fields = entry.get(kind).and_then(Value::as_object).cloned().unwrap_or_default();
        fields.retain(|_, value| !value.is_null() && value != "");
        let entry =
            T::deserialize(fields).map_err(|error| format!("{}: the {kind} {name}: {error}", path.display()))?;
        Ok(Some((path, entry)))
    }

    fn context(&self, name: &str) -> Result<Context, BoxError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Names {
            cluster: String,
            user: String,
            namespace: Option<String>,
        }
        let (_, names): (_, Names) = self.find("context", name)?.ok_or_else(|| format!("it has no context {name}"))?;
        let (file, mut cluster): (_, Cluster) =
            self.find("cluster", &names.cluster)?.ok_or_else(|| format!("it has no cluster {:?}", names.cluster))?;
        cluster.certificate_authority.iter_mut().for_each(|path| anchor(path, file));

        let (file, mut user): (_, User) = self.find("user", &names.user)?.unwrap_or((file, User::default()));
        // kubectl takes a bare address for plain HTTP, and sends it no credentials.
        if !cluster.server.contains("://") {
            (cluster.server, user) = (format!("http://{}", cluster.server), User::default());
        }
        // A command without a slash is looked up in PATH.
        let command = user.exec.as_mut().map(|exec| &mut exec.command).filter(|path| path.components().count() > 1);
        let paths = [user.token_file.as_mut(), user.client_certificate.as_mut(), user.client_key.as_mut(), command];
        paths.into_iter().flatten().for_each(|path| anchor(path, file));
        user.origin = (file.into(), names.user);
        Ok(Context { namespace: names.namespace.unwrap_or_else(|| "default".into()), cluster, user })
    }
}

/// A relative path starts from the file that holds it.
fn anchor(path: &mut PathBuf, file: &Path) {
    *path = file.with_file_name("").join(&*path);
}
