//! Executors on Kubernetes 1.31 or later: [`Jobs`], which is `held`, and [`Spark`], which is
//! `findable`.
//!
//! A node keeps nothing that matters in memory, so any node can drive any execution. Each
//! executor lists and watches the objects that carry its store's label, and touches no others.

mod access;
mod cluster;
mod jobs;
mod logs;
mod mirror;
mod pods;
mod spark;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use jobs::Jobs;
use serde::Deserialize;
use serde_json::{Map, Value};
pub use spark::Spark;

/// How to reach a cluster, and what to give the jobs that run there.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Without it: `KUBECONFIG`, `~/.kube/config`, or the service account of the node's own pod.
    pub kubeconfig: Option<PathBuf>,
    /// One of the kubeconfig's contexts. Without it, the current one.
    pub context: Option<String>,
    /// Those that jobs may use, the default first. Without any, the context's.
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// Nodes with the same site drive each other's executions. Without it, the API server's URL.
    pub site: Option<String>,
    /// For a job that names none.
    pub image: Option<String>,
    /// For every job, unless it sets them itself.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Further fields of each pod's `spec`, or of each SparkApplication's.
    #[serde(default)]
    pub spec: Map<String, Value>,
}

/// Lays `over` on `base`, object by object.
fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter()
                .for_each(|(name, value)| merge(base.entry(name).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

/// Kubernetes would replace `$(NAME)` in a container's arguments and variables.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn time(value: &Value) -> Option<crate::Timestamp> {
    value.as_str()?.parse::<jiff::Timestamp>().ok().map(Into::into)
}
